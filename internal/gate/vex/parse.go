package vex

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/package-url/packageurl-go"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
)

// MaxBytes is the size of the largest document.
const MaxBytes = 64 << 20

const (
	contextPrefix   = "https://openvex.dev/ns"
	mostImpactShown = 200
)

var (
	statuses       = []string{"not_affected", "fixed", "affected", "under_investigation"}
	justifications = []string{
		"component_not_present",
		"vulnerable_code_not_present",
		"vulnerable_code_not_in_execute_path",
		"vulnerable_code_cannot_be_controlled_by_adversary",
		"inline_mitigations_already_exist",
	}
)

// These types are OpenVEX 0.2.0. They stand in for go-vex, which would link a second YAML library,
// and which passes over unknown keys: a misspelt "subcomponents" would then excuse a whole image.
type (
	documentJSON struct {
		Context    string            `json:"@context"`
		Timestamp  string            `json:"timestamp"`
		Statements []json.RawMessage `json:"statements"`
	}

	statementJSON struct {
		Vulnerability   vulnerabilityJSON `json:"vulnerability"`
		Products        []productJSON     `json:"products"`
		Status          string            `json:"status"`
		Justification   string            `json:"justification"`
		ImpactStatement string            `json:"impact_statement"`
		Timestamp       string            `json:"timestamp"`
		LastUpdated     string            `json:"last_updated"`

		// The rest is for people.
		ID                       string `json:"@id"`
		Version                  int    `json:"version"`
		Supplier                 string `json:"supplier"`
		StatusNotes              string `json:"status_notes"`
		ActionStatement          string `json:"action_statement"`
		ActionStatementTimestamp string `json:"action_statement_timestamp"`
	}

	vulnerabilityJSON struct {
		Name        string   `json:"name"`
		Aliases     []string `json:"aliases"`
		ID          string   `json:"@id"`
		Description string   `json:"description"`
	}

	productJSON struct {
		componentJSON
		Subcomponents []componentJSON `json:"subcomponents"`
	}

	componentJSON struct {
		ID          string            `json:"@id"`
		Identifiers map[string]string `json:"identifiers"`
		Hashes      map[string]string `json:"hashes"`
		Supplier    string            `json:"supplier"`
	}
)

// Parse refuses the whole document if any statement is invalid, since that one may withdraw another.
func Parse(file string, data []byte) (Document, error) {
	written, err := decodeDocument(data)
	if err != nil {
		return Document{}, err
	}
	document := Document{File: file, byName: map[string][]int{}, byAlias: map[string][]int{}}
	for i, raw := range written.Statements {
		if err := document.add(raw, written.Timestamp); err != nil {
			return Document{}, fmt.Errorf("statement %d: %w", i+1, err)
		}
	}
	return document, nil
}

func decodeDocument(data []byte) (documentJSON, error) {
	var written documentJSON
	if len(data) > MaxBytes {
		return written, errors.New("it is larger than the limit of 64 MiB")
	}
	data = yamldoc.UTF8(data)
	if err := yamldoc.CheckEncoding(data); err != nil {
		return written, err
	}
	err := json.Unmarshal(data, &written)
	if syntax, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
		return written, fmt.Errorf("it is not JSON: line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	switch {
	case !strings.HasPrefix(written.Context, contextPrefix):
		return written, fmt.Errorf("it is not an OpenVEX document, whose @context starts with %s", contextPrefix)
	case err != nil:
		return written, plainError(err)
	case written.Statements == nil:
		return written, errors.New("it has no list of statements")
	}
	return written, nil
}

// plainError words a decoder's error without Go's types.
func plainError(err error) error {
	wrong, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !isWrongType:
		return errors.New(strings.Replace(err.Error(), "json: unknown field", "OpenVEX 0.2.0 has no place there for the key", 1))
	case wrong.Field == "":
		return errors.New("it is not an object")
	default:
		field := strings.ReplaceAll(wrong.Field, "componentJSON.", "")
		return fmt.Errorf("in OpenVEX 0.2.0, %s can't be or hold a JSON %s", field, wrong.Value)
	}
}

func (d *Document) add(raw json.RawMessage, documentTimestamp string) error {
	var written statementJSON
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&written); err != nil {
		return plainError(err)
	}
	parsed, err := written.parse(documentTimestamp)
	if err != nil {
		return err
	}
	index := len(d.statements)
	d.statements = append(d.statements, parsed)
	name := strings.ToUpper(written.Vulnerability.Name)
	d.byName[name] = append(d.byName[name], index)
	for _, alias := range written.Vulnerability.Aliases {
		alias = strings.ToUpper(alias)
		d.byAlias[alias] = append(d.byAlias[alias], index)
	}
	return nil
}

func (s statementJSON) parse(documentTimestamp string) (parsed statement, err error) {
	timestamp := cmp.Or(s.Timestamp, documentTimestamp)
	switch {
	case strings.TrimSpace(s.Vulnerability.Name) == "":
		return parsed, errors.New("its vulnerability has no name")
	case len(s.Products) == 0:
		return parsed, errors.New("it names no product")
	case timestamp == "":
		return parsed, errors.New("neither it nor the document has a timestamp")
	}
	parsed.time, err = time.Parse(time.RFC3339, timestamp)
	if err != nil {
		return parsed, fmt.Errorf("the timestamp %q is not written as 2027-03-01T12:00:00Z", timestamp)
	}
	for _, written := range s.Products {
		p, err := written.parse()
		if err != nil {
			return parsed, err
		}
		parsed.products = append(parsed.products, p)
	}
	parsed.excuse, err = s.excuse()
	if err != nil || parsed.excuse != "" || s.LastUpdated == "" {
		return parsed, err
	}
	// A statement may have been edited to withdraw another. In doubt, the finding applies.
	updated, err := time.Parse(time.RFC3339, s.LastUpdated)
	if err != nil {
		return parsed, fmt.Errorf("last_updated %q is not written as 2027-03-01T12:00:00Z", s.LastUpdated)
	}
	if updated.After(parsed.time) {
		parsed.time = updated
	}
	return parsed, nil
}

func (s statementJSON) excuse() (string, error) {
	impact := text.Line(s.ImpactStatement, mostImpactShown)
	switch {
	case !slices.Contains(statuses, s.Status):
		return "", fmt.Errorf("its status is %q, and must be %s", s.Status, text.Either(statuses))
	case s.Status == "fixed":
		return s.Status, nil
	case s.Status != "not_affected":
		return "", nil
	case s.Justification == "" && impact == "":
		return "", errors.New("not_affected needs a justification or an impact_statement")
	case s.Justification != "" && !slices.Contains(justifications, s.Justification):
		return "", fmt.Errorf("unknown justification %q; expected one of: %s", s.Justification, strings.Join(justifications, ", "))
	}
	excuse := s.Status
	if s.Justification != "" {
		excuse += " (" + s.Justification + ")"
	}
	if impact != "" {
		excuse += ": " + impact
	}
	return excuse, nil
}

func (p productJSON) parse() (parsed product, err error) {
	parsed.component, err = p.componentJSON.parse()
	if err != nil {
		return parsed, err
	}
	for _, written := range p.Subcomponents {
		subcomponent, err := written.parse()
		if err != nil {
			return parsed, err
		}
		parsed.subcomponents = append(parsed.subcomponents, subcomponent)
	}
	return parsed, nil
}

func (c componentJSON) parse() (parsed component, _ error) {
	if c.ID == "" && len(c.Identifiers)+len(c.Hashes) == 0 {
		return parsed, errors.New("a product or subcomponent needs an @id, identifiers or hashes")
	}
	parsed.hasCPE = c.Identifiers["cpe22"] != "" || c.Identifiers["cpe23"] != ""
	var purls, digests []string
	if strings.HasPrefix(c.ID, "pkg:") {
		purls = append(purls, c.ID)
	} else if last := c.ID[strings.LastIndex(c.ID, "@")+1:]; isDigest(last) {
		digests = append(digests, last)
	}
	if purl, found := c.Identifiers["purl"]; found {
		purls = append(purls, purl)
	}
	for _, written := range purls {
		purl, err := packageurl.FromString(written)
		if err != nil {
			return parsed, fmt.Errorf("%q is not a package URL: %w", written, err)
		}
		parsed.purls = append(parsed.purls, purl)
		if isImagePURL(purl) && isDigest(purl.Version) {
			digests = append(digests, purl.Version)
		}
	}
	for _, written := range digests {
		id, err := digest.Parse(written)
		if err != nil {
			return parsed, fmt.Errorf("%q is not a whole digest", written)
		}
		parsed.digests = append(parsed.digests, id)
	}
	// A hash that no image has, such as an MD5, still narrows the statement.
	for name, hash := range c.Hashes {
		algorithm := strings.Replace(name, "sha-", "sha", 1) + ":"
		parsed.digests = append(parsed.digests, digest.Digest(algorithm+strings.TrimPrefix(strings.ToLower(hash), algorithm)))
	}
	return parsed, nil
}

func isDigest(written string) bool {
	return strings.HasPrefix(written, "sha256:") || strings.HasPrefix(written, "sha512:")
}
