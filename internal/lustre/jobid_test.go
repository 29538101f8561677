package lustre

import "testing"

func TestJobIDs(t *testing.T) {
	for _, tt := range []struct {
		format, id string
		want       JobID
	}{
		{"", "7100", JobID{"7100", "", ""}},
		{"", "7100:1500:n1", JobID{"7100", "1500", "n1"}},
		{"%e.%u", "7100.1500.n1.example.org", JobID{"7100", "1500", "n1"}},
		{"", "7100@n1", JobID{"7100", "", ""}},
		{"", "7100-cn-01", JobID{"7100", "", ""}},
		{"", "n1:7100", JobID{"7100", "", ""}},
		{"", "ior:7100:1500", JobID{"7100", "1500", ""}},
		{"", "1234.pbs01", JobID{"1234", "", ""}},
		{"", "1234[5].pbs01:1500:n1", JobID{"1234[5]", "1500", "n1"}},
		{"", ":1000:lab1", JobID{":1000:lab1", "1000", "lab1"}},
		{"", "df@0@host", JobID{"df@0@host", "0", "host"}},
		{"", "n1:dd:7100", JobID{"n1:dd:7100", "7100", ""}},
		{"", "dd.7100", JobID{"dd.7100", "7100", ""}},
		{"", "python3.11.1500", JobID{"python3.11.1500", "1500", ""}},
		{"", "7z.1500", JobID{"7z.1500", "1500", ""}},
		{"", "", JobID{}},

		{"%j", "1234.pbs01", JobID{"1234", "", ""}},
		{"job%j", "job7100", JobID{"7100", "", ""}},
		{"%u:%j:%H\n", "1500:7100:n1", JobID{"7100", "1500", "n1"}},
		{"%u:%j:%H", "1500::n1", JobID{"1500::n1", "1500", "n1"}},
		{"%u:%j:%H", "7100", JobID{"7100", "", ""}},
		{"%e.%j", "python3.11.7100", JobID{"7100", "", ""}},
		{"%e.%j", "ior.1234.pbs01", JobID{"1234", "", ""}},
		{"%H-%j", "cn-01-7100", JobID{"7100", "", "cn-01"}},
		{"%j:%u", "f2Xq9:1500", JobID{"f2Xq9", "1500", ""}},
		{"%j?%H:%.4e:%u", "7100:pyth:1500", JobID{"7100", "1500", ""}},
		{"%j?%H:%.4e:%u", "login1:pyth:1500", JobID{"login1:pyth:1500", "1500", "login1"}},
		{"%H:%e:%u", "n1:dd:1500", JobID{"n1:dd:1500", "1500", "n1"}},

		// Clients cut ids at 31 bytes.
		{"%u.%j.%h.%e", "1500.7100.a-very-long-host-name", JobID{"7100", "1500", "a-very-long-host-name"}},
		{"%h:%j", "a-very-long-host-name.org.uk:71", JobID{"a-very-long-host-name.org.uk:71", "", "a-very-long-host-name.org.uk"}},
		{"%h:%j:%e:%u", "cn01.example.org:7100:a-long-na", JobID{"7100", "", "cn01.example.org"}},
		{"", "7100:a-very-long-host-name.uk:1", JobID{"7100", "", ""}},
	} {
		if got := NewJobIDFormat(tt.format).Parse(tt.id); got != tt.want {
			t.Errorf("with jobid_name=%q, %q is %+v, want %+v", tt.format, tt.id, got, tt.want)
		}
	}
}

func FuzzJobID(f *testing.F) {
	f.Add("%j?%H:%.4e:%u(%", "7100:pyth:1500")
	f.Fuzz(func(t *testing.T, format, id string) {
		if got := NewJobIDFormat(format).Parse(id); got.Job == "" && id != "" || got.User != "" && !isNumber(got.User) {
			t.Errorf("with jobid_name=%q, %q is %+v", format, id, got)
		}
	})
}
