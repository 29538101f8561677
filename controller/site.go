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
)

// siteRecord says which site is stored, and how it came there.
type siteRecord struct {
	Digest string `json:"digest"`
	// Started holds the digest of the --site file with which each replica last led, and Taken that of the last one taken.
	Started map[string]string `json:"started,omitempty"`
	Taken   string            `json:"taken,omitempty"`
	// Who and What are written with the site, and cleared once the record of changes has them.
	Who  string `json:"who,omitempty"`
	What string `json:"what,omitempty"`
}

// takes reports whether a replica's --site file is news, rather than what it or another replica started with before.
func (r siteRecord) takes(replica, digest string) bool {
	if last, known := r.Started[replica]; known {
		return digest != last && digest != r.Taken
	}
	return !slices.Contains(slices.Collect(maps.Values(r.Started)), digest)
}

func (r siteRecord) change() store.Change {
	text, _ := json.Marshal(r) // strings always marshal
	return store.Change{Key: siteRecordKey, Value: text}
}

// parsedSite is a valid site with its files.
type parsedSite struct {
	site   *site.Site
	files  sitefile.Bundle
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

// save makes p the stored site, and returns its record.
func (p *parsedSite) save(ctx context.Context, kv store.KV, record siteRecord, who string, changes []string) (siteRecord, error) {
	const listed = 5
	record.Digest, record.Who, record.What = p.digest, who, "applied the site "+p.site.Name
	if len(changes) > 0 {
		record.What += ": " + strings.Join(changes[:min(listed, len(changes))], "; ")
	}
	if len(changes) > listed {
		record.What += fmt.Sprintf("; and %d more", len(changes)-listed)
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(packer).Encode(p.files), packer.Close()); err != nil {
		return record, err
	}
	return record, kv.Apply(ctx, store.Change{Key: siteFilesKey, Value: packed.Bytes()}, record.change())
}

// siteSource finds each term's site. Only the goroutine that leads uses it.
type siteSource struct {
	replica string      // empty for a controller that has no replicas
	path    string      // of the --site file
	file    *parsedSite // that file, until this replica has first led
	last    *parsedSite // kept so that a new term need not parse it again
}

func (s *siteSource) readFile(path string) error {
	if path == "" {
		return nil
	}
	files, err := sitefile.ReadBundle(path)
	if err != nil {
		return err
	}
	if s.file, err = parseSite(files); err != nil {
		// Load names the files by their paths, which the bundle has forgotten.
		if _, better := sitefile.Load(path); better != nil {
			return better
		}
		return err
	}
	s.path, s.last = path, s.file
	return nil
}

// load returns the stored site, or nil if there is none, after storing the --site file if that is news.
func (s *siteSource) load(ctx context.Context, kv store.KV) (_ *parsedSite, record siteRecord, err error) {
	text, err := kv.Get(ctx, siteRecordKey)
	if err == nil && text != nil {
		err = json.Unmarshal(text, &record)
	}
	if err != nil {
		return nil, record, err
	}
	if s.file != nil && record.Started[s.replica] != s.file.digest {
		if record, err = s.offerFile(ctx, kv, record); err != nil {
			return nil, record, err
		}
	}
	s.file = nil
	stored, err := s.stored(ctx, kv, record)
	return stored, record, err
}

func (s *siteSource) offerFile(ctx context.Context, kv store.KV, record siteRecord) (siteRecord, error) {
	news := record.takes(s.replica, s.file.digest)
	if record.Started == nil {
		record.Started = map[string]string{}
	}
	record.Started[s.replica] = s.file.digest
	if news {
		record.Taken = s.file.digest
	}
	if !news || record.Digest == s.file.digest {
		return record, kv.Apply(ctx, record.change())
	}
	var changes []string
	// A stored site that cannot be read must not keep a good file out.
	if old, err := s.stored(ctx, kv, record); err == nil && old != nil {
		changes = sitefile.Diff(old.site, s.file.site)
	}
	s.last = s.file
	return s.file.save(ctx, kv, record, "--site "+s.path, changes)
}

func (s *siteSource) stored(ctx context.Context, kv store.KV, record siteRecord) (*parsedSite, error) {
	if record.Digest == "" {
		return nil, nil
	}
	if s.last != nil && s.last.digest == record.Digest {
		return s.last, nil
	}
	packed, err := kv.Get(ctx, siteFilesKey)
	if err != nil {
		return nil, err
	}
	var files sitefile.Bundle
	var parsed *parsedSite
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = json.NewDecoder(unpacker).Decode(&files)
	}
	if err == nil {
		parsed, err = parseSite(files)
	}
	if err != nil {
		return nil, fmt.Errorf("the stored site cannot be read; start with a changed --site file, or restore a backup: %w", err)
	}
	s.last = parsed
	return parsed, nil
}
