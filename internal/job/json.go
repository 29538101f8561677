package job

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
)

// WriteJSON writes the advice with a line for each file. It never holds the whole text,
// which for a large job would take more memory than planning does.
func (a *Advice) WriteJSON(w io.Writer) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	head := *a
	head.Files = []File{}
	if err := encoder.Encode(&head); err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, 64<<10)
	// Files is the last field. A failed write shows in Flush.
	_, _ = out.Write(bytes.TrimSuffix(text.Bytes(), []byte("]\n}\n")))
	encoder.SetIndent("", "")
	separator := "\n    "
	for i := range a.Files {
		text.Reset()
		text.WriteString(separator)
		if err := encoder.Encode(&a.Files[i]); err != nil {
			return err
		}
		_, _ = out.Write(text.Bytes()[:text.Len()-1])
		separator = ",\n    "
	}
	_, _ = out.WriteString("\n  ]\n}\n")
	return out.Flush()
}
