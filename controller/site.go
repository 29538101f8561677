package controller

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
)

const (
	siteFilesKey  = "site/files"
	siteRecordKey = "site/record"
	// startedPrefix and a digest name the files of a --site that the record mentions.
	startedPrefix = "site/started/"
)

// siteRecord says which site is stored, and how it came there.
type siteRecord struct {
	Digest string `json:"digest"`
	// Started holds the digest of the --site file with which each replica last started, by its address.
	// Taken is the digest of the last such file that became the site.
	Started map[string]string `json:"started,omitempty"`
	Taken   string            `json:"taken,omitempty"`
	// Who and What are written with the site, and cleared once the record of changes has them.
	Who  string `json:"who,omitempty"`
	What string `json:"what,omitempty"`
}

func readSiteRecord(ctx context.Context, kv store.KV) (record siteRecord, err error) {
	text, err := kv.Get(ctx, siteRecordKey)
	if err == nil && text != nil {
		err = json.Unmarshal(text, &record)
	}
	return record, err
}

func (r siteRecord) change() store.Change {
	text, _ := json.Marshal(r) // Strings always marshal.
	return store.Change{Key: siteRecordKey, Value: text}
}

// applied returns the record after somebody has made next the site, with these differences.
func (r siteRecord) applied(next *parsedSite, who string, differences []string) siteRecord {
	const listed = 5
	r.Digest, r.Who, r.What = next.digest, who, "applied the site "+next.site.Name
	if len(differences) > 0 {
		r.What += ": " + strings.Join(differences[:min(listed, len(differences))], "; ")
	}
	if len(differences) > listed {
		r.What += fmt.Sprintf("; and %d more", len(differences)-listed)
	}
	return r
}

// parsedSite is a valid site with its files.
type parsedSite struct {
	site  *site.Site
	files sitefile.Bundle
	// digest is of the files' bytes, so even a comment changes it.
	digest string
}

func parseSite(files sitefile.Bundle) (*parsedSite, error) {
	s, err := sitefile.Parse(files)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(sum, "%q %d\n%s", name, len(files[name]), files[name])
	}
	return &parsedSite{s, files, fmt.Sprintf("%x", sum.Sum(nil))}, nil
}

// storedAs returns the change that stores the site's files under a key, as gzipped JSON.
func (p *parsedSite) storedAs(key string) store.Change {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	// Bytes always marshal, and a buffer takes every write.
	_ = errors.Join(json.NewEncoder(packer).Encode(p.files), packer.Close())
	return store.Change{Key: key, Value: packed.Bytes()}
}

// loadSite reads what storedAs wrote.
func loadSite(ctx context.Context, kv store.KV, key string) (*parsedSite, error) {
	packed, err := kv.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	parsed, err := unpackSite(packed)
	if err != nil {
		return nil, fmt.Errorf("the stored site cannot be read, and a start with a changed --site file would replace it: %w", err)
	}
	return parsed, nil
}

func unpackSite(packed []byte) (*parsedSite, error) {
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	var files sitefile.Bundle
	if err := json.NewDecoder(unpacker).Decode(&files); err != nil {
		return nil, err
	}
	return parseSite(files)
}

// currentSite returns the stored site, or nil if there is none. It keeps the last one, so that a replica that is
// elected need not parse a large site again.
func (r *replica) currentSite(ctx context.Context, kv store.KV, record siteRecord) (*parsedSite, error) {
	if record.Digest == "" {
		return nil, nil
	}
	if r.lastSite == nil || r.lastSite.digest != record.Digest {
		parsed, err := loadSite(ctx, kv, siteFilesKey)
		if err != nil {
			return nil, err
		}
		r.lastSite = parsed
	}
	return r.lastSite, nil
}
