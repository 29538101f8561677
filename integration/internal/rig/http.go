package rig

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

var web = http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Get returns the body of a page that answers with status 200.
func Get(address, path string) (string, error) {
	response, err := web.Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s%s: %s: %s", address, path, response.Status, body)
	}
	return string(body), err
}

// Metrics holds the values of a /metrics page by series, such as `name{label="value"}`.
type Metrics map[string]float64

// Scrape reads /metrics. It returns none from a process that does not answer.
func Scrape(address string) Metrics {
	page, err := Get(address, "/metrics")
	if err != nil {
		return nil
	}
	metrics := Metrics{}
	for line := range strings.Lines(page) {
		if at := strings.LastIndexByte(line, ' '); at > 0 && line[0] != '#' {
			if value, err := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64); err == nil {
				metrics[line[:at]] = value
			}
		}
	}
	return metrics
}

// Sum adds up a metric's series that have all of the labels, each written as `label="value"`.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for series, value := range m {
		family, has, _ := strings.Cut(series, "{")
		matches := family == name
		for _, label := range labels {
			matches = matches && strings.Contains(has, label)
		}
		if matches {
			sum += value
		}
	}
	return sum
}
