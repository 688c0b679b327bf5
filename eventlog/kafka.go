package eventlog

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
)

const (
	// kafkaPatience bounds one request, and the retries of one read. The broker is given half of it for an append.
	kafkaPatience = 3 * time.Second
	// longPoll is how long the broker holds a fetch when there is nothing new.
	longPoll = time.Second
)

// kafkaStore is a Store in partition 0 of a topic. A record's key is the offset that its writer expected.
type kafkaStore struct {
	name      string
	topic     string
	readOnly  bool
	client    *kafka.Client
	transport *kafka.Transport

	life  context.Context // Ends at Close.
	close context.CancelFunc
	calls sync.RWMutex // Read-held by each call, since a request after Close would connect again.
}

func (s *kafkaStore) String() string { return s.name }
func (s *kafkaStore) Shared() bool   { return true }

func (s *kafkaStore) Close() error {
	s.close()
	s.calls.Lock()
	defer s.calls.Unlock()
	s.transport.CloseIdleConnections()
	return nil
}

// call makes a request, and if patience allows, makes it again while it fails in a way that may pass.
func (s *kafkaStore) call(caller context.Context, patience time.Duration, request func(context.Context) error) error {
	s.calls.RLock()
	defer s.calls.RUnlock()
	if s.life.Err() != nil {
		return ErrClosed
	}
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()

	giveUp := time.Now().Add(patience)
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		err := ctx.Err()
		if err == nil {
			err = request(ctx)
		}
		switch {
		case err == nil:
			return nil
		case s.life.Err() != nil:
			return ErrClosed
		case caller.Err() != nil:
			return caller.Err()
		case time.Now().Add(pause).Before(giveUp):
			_ = sleep(ctx, pause) // The next round notices.
		case !Retryable(err):
			return err
		default:
			return s.explain(err)
		}
	}
}

func (s *kafkaStore) explain(err error) error {
	if refusal, ok := errors.AsType[kafka.Error](err); ok && !refusal.Temporary() && refusal != kafka.BrokerNotAvailable {
		return fmt.Errorf("the broker refuses to serve %s: %w; check the credentials, and the topic's ACLs and settings", s, err)
	}
	if is[*tls.CertificateVerificationError](err) || is[tls.RecordHeaderError](err) || strings.Contains(err.Error(), "remote error: tls") {
		return fmt.Errorf("TLS with %s failed: %w; check the certificates on both sides, and that the port serves TLS", s, err)
	}
	// The cause is kept as text only: a broken connection's io.EOF or time-out must not pass for the end of the
	// log or of the caller's context.
	if errors.Is(err, context.DeadlineExceeded) {
		return &UnreachableError{Log: s.name, Err: errors.New("no answer in time")}
	}
	return &UnreachableError{Log: s.name, Err: errors.New(err.Error())}
}

func (s *kafkaStore) Append(ctx context.Context, expect Offset, values ...[]byte) (landed Offset, err error) {
	if s.readOnly {
		return 0, fmt.Errorf("%w: %s", ErrReadOnly, s)
	}
	records := make([]kafka.Record, len(values))
	for i, value := range values {
		records[i] = kafka.Record{Key: kafka.NewBytes(offsetKey(expect + Offset(i))), Value: kafka.NewBytes(value)}
	}
	// One try only: the Writer reads back before it sends again.
	err = s.call(ctx, 0, func(ctx context.Context) error {
		reply, err := s.client.Produce(ctx, &kafka.ProduceRequest{Topic: s.topic, RequiredAcks: kafka.RequireAll, Records: kafka.NewRecordReader(records...)})
		if err != nil {
			return err
		}
		landed = Offset(reply.BaseOffset)
		return reply.Error
	})
	return landed, err
}

func (s *kafkaStore) Read(ctx context.Context, from Offset, maxBytes int) (records []Record, err error) {
	err = s.call(ctx, kafkaPatience, func(ctx context.Context) error {
		records, err = s.fetch(ctx, from, 0, maxBytes)
		return err
	})
	return records, err
}

func (s *kafkaStore) Wait(ctx context.Context, from Offset) error {
	for {
		var records []Record
		err := s.call(ctx, kafkaPatience, func(ctx context.Context) (err error) {
			records, err = s.fetch(ctx, from, 1, 1)
			return err
		})
		if is[*DamagedError](err) || errors.Is(err, ErrAhead) || len(records) > 0 {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s *kafkaStore) End(ctx context.Context) (end Offset, err error) {
	err = s.call(ctx, kafkaPatience, func(ctx context.Context) error {
		end, err = s.edge(ctx, kafka.LastOffsetOf(0))
		return err
	})
	return end, err
}

// edge asks for the first offset or for the end.
func (s *kafkaStore) edge(ctx context.Context, which kafka.OffsetRequest) (Offset, error) {
	reply, err := s.client.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{s.topic: {which}}})
	if err != nil {
		return 0, err
	}
	partitions := reply.Topics[s.topic]
	if len(partitions) != 1 {
		return 0, kafka.UnknownTopicOrPartition
	}
	return Offset(max(partitions[0].FirstOffset, partitions[0].LastOffset)), partitions[0].Error
}

func (s *kafkaStore) fetch(ctx context.Context, from Offset, minBytes, maxBytes int) ([]Record, error) {
	if from < 0 { // kafka-go gives -1 and -2 other meanings.
		return nil, fmt.Errorf("offset %d is %w in %s", from, ErrAhead, s)
	}
	reply, err := s.client.Fetch(ctx, &kafka.FetchRequest{
		Topic: s.topic, Offset: int64(from), MinBytes: int64(minBytes), MaxBytes: int64(maxBytes), MaxWait: longPoll,
	})
	switch {
	case err != nil && strings.Contains(err.Error(), "crc32 checksum mismatch"): // kafka-go has no type for it.
		return nil, &DamagedError{Log: s.name, Offset: from, Reason: "the broker's copy does not match Kafka's own checksum"}
	case err != nil:
		return nil, err
	case errors.Is(reply.Error, kafka.OffsetOutOfRange):
		return nil, s.outOfRange(ctx, from)
	case reply.Error != nil:
		return nil, reply.Error
	}
	stream, ok := reply.Records.(*protocol.RecordStream)
	if !ok {
		return nil, nil
	}
	var records []Record
	for _, batch := range stream.Records {
		// Batch by batch, since the stream hides another producer's transaction markers. Unseen at the end of the
		// topic, they would leave a reader short of the end for ever.
		if records, err = appendBatch(records, batch, from); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func appendBatch(records []Record, batch kafka.RecordReader, from Offset) ([]Record, error) {
	for {
		r, err := batch.ReadRecord()
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		key, keyErr := drain(r.Key)
		value, valueErr := drain(r.Value)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return nil, err
		}
		if offset := Offset(r.Offset); offset >= from { // A fetch begins with the whole batch that holds its offset.
			records = append(records, Record{Offset: offset, Value: value, AsExpected: bytes.Equal(key, offsetKey(offset))})
		}
	}
}

// drain copies b, and gives its pages back to kafka-go's pool.
func drain(b kafka.Bytes) ([]byte, error) {
	if b == nil {
		return nil, nil
	}
	data, err := kafka.ReadAll(b)
	return data, errors.Join(err, b.Close())
}

func (s *kafkaStore) outOfRange(ctx context.Context, from Offset) error {
	first, err := s.edge(ctx, kafka.FirstOffsetOf(0))
	if err != nil {
		return err
	}
	if from < first {
		return &DamagedError{Log: s.name, Offset: from, Reason: fmt.Sprintf("Kafka has deleted the records before offset %d", first)}
	}
	return fmt.Errorf("offset %d is %w in %s", from, ErrAhead, s)
}
