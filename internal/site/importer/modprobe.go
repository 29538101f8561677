package importer

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// routeSign matches the start of an entry of the routes option: nets, perhaps hops, and a gateway.
const routeSign = `[a-z\[][\w,/\[\]-]*[ \t]+(-?\d+[ \t]+)?[\[\d][\d.,/*\[\]-]*@[a-z\[]`

var (
	routeEntry = regexp.MustCompile(`^` + routeSign)
	// lnetOptions matches a line of LNet's options, with or without the words that modprobe needs before them.
	lnetOptions = regexp.MustCompile(`^options\s+lnet\s|^"?\w+\s*=`)
	// moduleOption matches one option, whose quotes the kernel takes round the value or round the whole.
	moduleOption = regexp.MustCompile(`"(\w+)=([^"]*)"?|(\w+)\s*=\s*(?:"([^"]*)"?|'([^']*)'|(\S*))`)
)

// readModprobe takes LNet's routes option from a modprobe file. Other lines and options say nothing of routes.
func readModprobe(m *machine, text []byte) error {
	routes, at := "", 0
	for number, line := range lines(text) {
		if at > 0 && routeEntry.MatchString(line) { // the option goes on, with no backslash before this line
			routes, at = routes+";"+strings.TrimSuffix(line, `"`), number
		}
		if !lnetOptions.MatchString(line) {
			continue
		}
		for _, match := range moduleOption.FindAllStringSubmatchIndex(line, 1000) {
			part := func(n int) string { return line[max(match[2*n], 0):max(match[2*n+1], 0)] }
			if part(1)+part(3) != "routes" {
				continue
			}
			if at > 0 {
				m.assume("of several routes options in one file the last holds, as it does in the kernel")
			}
			routes, at = part(2)+part(4)+part(5)+part(6), number
			// A route has spaces, so one without quotes runs to the end of the line.
			if part(6) != "" && routes[0] != '/' {
				routes = line[match[12]:]
			}
		}
	}
	if strings.HasPrefix(routes, "/") { // Cray's LNet takes the name of a file
		m.included = append(m.included, routes)
		return nil
	} else if strings.TrimSpace(routes) == "" {
		return refusal("it holds no routes; if routers lead to the servers, give `lnetctl export` of a client")
	}
	if err := m.addRouteEntries(routes); err != nil {
		return lineErrorf(at, "%w", err)
	}
	return nil
}

// readRoutesOption reads the bare value of LNet's routes option.
func readRoutesOption(m *machine, text []byte) error { return eachLine(text, m.addRouteEntries) }

// addRouteEntries reads entries that are parted by semicolons, at which a comment ends too.
func (m *machine) addRouteEntries(text string) error {
	for entry := range strings.SplitSeq(text, ";") {
		entry, _, _ = strings.Cut(entry, "#")
		if words := strings.Fields(entry); len(words) > 0 {
			if err := m.addRouteEntry(words[0], words[1:]); err != nil {
				return err
			}
		}
	}
	return nil
}

// addRouteEntry reads NETS [HOPS] GATEWAYS[:PRIORITY]...
func (m *machine) addRouteEntry(netWord string, words []string) error {
	if len(words) > 0 && strings.Trim(words[0], "-0123456789") == "" {
		words = words[1:]
	}
	if len(words) == 0 {
		return fmt.Errorf("the route to %.40q has no gateway; write it like o2ib1 1 10.0.0.[1-4]@tcp", netWord)
	}
	nets, err := expandBrackets(nil, netWord)
	if err != nil {
		return err
	}
	var gateways []string
	for _, word := range words {
		gateways, err = expandBrackets(gateways, word)
		if err != nil {
			return err
		}
	}
	// LNet keeps one priority for an entry, that of its last gateway.
	priority := ""
	for i, gateway := range gateways {
		address, rest, _ := strings.Cut(gateway, "@")
		net, given, _ := strings.Cut(rest, ":")
		given = cmp.Or(given, "0")
		if i > 0 && given != priority {
			m.assume("where one entry of the routes option has several priorities, its last holds for all its gateways, as it does in LNet")
		}
		gateways[i], priority = address+"@"+net, given
	}
	for _, list := range nets {
		for net := range strings.SplitSeq(list, ",") {
			for _, gateway := range gateways {
				if err := m.addRoutes(net, gateway, priority); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

var bracketRange = regexp.MustCompile(`^(\d{1,10})-(\d{1,10})(?:/(\d{1,10}))?$`)

// expandBrackets appends the words that one stands for. LNet takes brackets anywhere in a word,
// and between them a list of any texts and of ranges such as 2-8/2.
func expandBrackets(words []string, word string) (_ []string, err error) {
	before, rest, opened := strings.Cut(word, "[")
	list, after, closed := strings.Cut(rest, "]")
	switch {
	case len(words) == maxRoutes || strings.Count(word, "[") > 8 || len(word)-len(list) > 4096:
		return nil, fmt.Errorf("there are more than %d routes or 8 lists in a word, the limits; check %.60q", maxRoutes, word)
	case !opened:
		return append(words, word), nil
	case !closed:
		return nil, fmt.Errorf("%.60q has a [ that is never closed; add the ], and put no spaces before it", word)
	}
	for item := range strings.SplitSeq(list, ",") {
		match := bracketRange.FindStringSubmatch(item)
		if match == nil {
			words, err = expandBrackets(words, before+item+after)
			if err != nil {
				return nil, err
			}
			continue
		}
		// The pattern lets through only numbers that fit.
		first, _ := strconv.Atoi(match[1])
		last, _ := strconv.Atoi(match[2])
		step, _ := strconv.Atoi(cmp.Or(match[3], "1"))
		if first > last || step == 0 {
			return nil, fmt.Errorf("the range %s in %.60q is faulty; write it like [1-8] or [20-30/2]", item, word)
		}
		for n := first; n <= last; n += step {
			words, err = expandBrackets(words, before+strconv.Itoa(n)+after)
			if err != nil {
				return nil, err
			}
		}
	}
	return words, nil
}
