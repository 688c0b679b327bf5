package eventlog

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// A tick, a busy manager's batch, and a snapshot's chunk.
var benchPayloads = []int{100, 10_000, MaxPayloadBytes}

func benchStores(b *testing.B, run func(b *testing.B, open func(testing.TB) Store, payload []byte)) {
	for _, kind := range []struct {
		name string
		open func(testing.TB) Store
	}{{"embedded", newEmbedded}, {"kafka", newKafka}} {
		for _, size := range benchPayloads {
			b.Run(fmt.Sprintf("%s/%dB", kind.name, size), func(b *testing.B) { run(b, kind.open, make([]byte, size)) })
		}
	}
}

// BenchmarkWriteAndFlush is the baseline for BenchmarkAppend: the least that a durable append costs on this disk.
func BenchmarkWriteAndFlush(b *testing.B) {
	for _, size := range benchPayloads {
		b.Run(fmt.Sprintf("%dB", size), func(b *testing.B) {
			file, err := os.Create(filepath.Join(b.TempDir(), "plain"))
			require.NoError(b, err)
			payload := make([]byte, size)
			for b.Loop() {
				_, err := file.Write(payload)
				require.NoError(b, err)
				require.NoError(b, file.Sync())
			}
			require.NoError(b, file.Close())
		})
	}
}

func BenchmarkAppend(b *testing.B) {
	benchStores(b, func(b *testing.B, open func(testing.TB) Store, payload []byte) {
		w := NewWriter(open(b), Position{})
		for b.Loop() {
			_, err := w.Append(b.Context(), 1, payload)
			require.NoError(b, err)
		}
	})
}

// BenchmarkReplay reads commits that were appended one by one, as a manager's are.
func BenchmarkReplay(b *testing.B) {
	benchStores(b, func(b *testing.B, open func(testing.TB) Store, payload []byte) {
		store := open(b)
		w, count := NewWriter(store, Position{}), min(2000, 20<<20/len(payload))
		for range count {
			_, err := w.Append(b.Context(), 1, payload)
			require.NoError(b, err)
		}
		b.SetBytes(int64(count * len(payload)))
		for b.Loop() {
			r := NewReader(store, Position{})
			for range count {
				if _, err := r.Next(b.Context()); err != nil {
					b.Fatal(err)
				}
			}
		}
		b.ReportMetric(float64(b.N*count)/b.Elapsed().Seconds(), "commits/s")
	})
}
