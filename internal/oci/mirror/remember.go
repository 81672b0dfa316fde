package mirror

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/kvcache"
	"github.com/outfit/outfit/internal/oci"
)

// attachedPrefix starts the memo's key for an image's attachments.
const attachedPrefix = "attached "

func attachedKey(p Pinned) string { return attachedPrefix + p.Name + " " + p.Digest.String() }

// attachmentRecord is what upstream has said is attached to an image. The memo has the
// attachments alone if all of the image's manifests were asked about.
type attachmentRecord struct {
	Attachments []oci.Attachment `json:"attachments"`
	// Subjects are the manifests that were asked about; nil means all.
	Subjects []digest.Digest `json:"subjects"`
}

func (r attachmentRecord) covers(subject digest.Digest) bool {
	return r.Subjects == nil || slices.Contains(r.Subjects, subject)
}

func recall(memo *kvcache.Cache, key string) (record attachmentRecord, found bool) {
	data := []byte(memo.Get(key))
	found = json.Unmarshal(data, &record.Attachments) == nil || json.Unmarshal(data, &record) == nil
	return record, found
}

func (r attachmentRecord) encode() ([]byte, error) {
	if r.Subjects == nil {
		return json.Marshal(append([]oci.Attachment{}, r.Attachments...))
	}
	return json.Marshal(r)
}

// remember records an image's attachments, and keeps what was known of its other platforms.
func (c *Copier) remember(image Image) error {
	if image.Unlisted || c.ForgetAttachments {
		return nil
	}
	c.remembering.Lock()
	defer c.remembering.Unlock()
	record := attachmentRecord{Attachments: image.Graph.Attachments}
	if len(image.Graph.Omitted()) > 0 {
		earlier, found := recall(c.Memo, attachedKey(image.Pinned))
		if !found {
			earlier.Subjects = []digest.Digest{}
		}
		record = earlier.updatedBy(image.Graph)
	}
	data, err := record.encode()
	if err != nil {
		return err
	}
	return c.Memo.Set(attachedKey(image.Pinned), string(data))
}

func (r attachmentRecord) updatedBy(graph oci.Graph) attachmentRecord {
	nodes := graph.Nodes()
	others := slices.DeleteFunc(r.Attachments, func(a oci.Attachment) bool { return hasNode(nodes, a.Subject) })
	r.Attachments = append(others, graph.Attachments...)
	for _, node := range nodes {
		if !r.covers(node.Descriptor.Digest) {
			r.Subjects = append(r.Subjects, node.Descriptor.Digest)
		}
	}
	return r
}

// RememberedAttachments returns the attachments that a memo has for some images, under any name.
func RememberedAttachments(memo *kvcache.Cache, images map[digest.Digest]bool) []oci.Attachment {
	var attachments []oci.Attachment
	for _, key := range memo.Keys(attachedPrefix) {
		if images[digest.Digest(key[strings.LastIndexByte(key, ' ')+1:])] {
			record, _ := recall(memo, attachedPrefix+key)
			attachments = append(attachments, record.Attachments...)
		}
	}
	return attachments
}
