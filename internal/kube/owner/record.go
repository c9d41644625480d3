package owner

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
)

// Record lists the labels, annotations and optional fields that Pilotfish set on an object, and is
// stored in one of its annotations. Without it, a key that was removed from the source would look
// like one that someone added to the copy.
type Record struct {
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	Fields      []string `json:"fields,omitempty"`
	// RefusedDistribution is the wanted trafficDistribution, if the cluster has refused it.
	RefusedDistribution string `json:"refusedTrafficDistribution,omitempty"`
}

// storedRecord is a record as it is encoded. It shares the object's 256 KiB of annotations with the keys that it
// lists, so a long one holds their digests in place of their names.
type storedRecord struct {
	Record
	LabelDigests      []byte `json:"labelDigests,omitempty"`
	AnnotationDigests []byte `json:"annotationDigests,omitempty"`
}

const (
	// maxPlainRecord is the size in bytes up to which a record spells out its keys.
	maxPlainRecord = 8 << 10
	// digestSize makes it as good as impossible that another writer's key is taken for one of ours.
	digestSize = 6
)

// RecordOf returns the record that is stored on an object.
func RecordOf(meta metav1.ObjectMeta) Record {
	var r storedRecord
	if json.Unmarshal([]byte(meta.Annotations[api.AnnotationManaged]), &r) != nil {
		return Record{} // Without a readable record we claim no key, and so remove none.
	}
	r.Labels = append(r.Labels, keysWith(r.LabelDigests, meta.Labels)...)
	r.Annotations = append(r.Annotations, keysWith(r.AnnotationDigests, meta.Annotations)...)
	return r.Record
}

// Store replaces the record on an object. An empty one is not stored.
func (r Record) Store(meta *metav1.ObjectMeta) {
	encoded, _ := json.Marshal(r) // Plain data always encodes.
	if len(encoded) > maxPlainRecord {
		short := storedRecord{Record: r, LabelDigests: digestsOf(r.Labels), AnnotationDigests: digestsOf(r.Annotations)}
		short.Labels, short.Annotations = nil, nil
		encoded, _ = json.Marshal(short)
	}
	delete(meta.Annotations, api.AnnotationManaged)
	if string(encoded) != "{}" {
		metav1.SetMetaDataAnnotation(meta, api.AnnotationManaged, string(encoded))
	}
}

func digestOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return string(sum[:digestSize])
}

func digestsOf(keys []string) (digests []byte) {
	for _, key := range keys {
		digests = append(digests, digestOf(key)...)
	}
	return digests
}

// keysWith returns, sorted, those of an object's keys whose digests are listed.
func keysWith(digests []byte, metadata map[string]string) (keys []string) {
	if len(digests) == 0 {
		return nil
	}
	listed := sets.New[string]()
	for digest := range slices.Chunk(digests, digestSize) {
		listed.Insert(string(digest))
	}
	for key := range metadata {
		if listed.Has(digestOf(key)) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
