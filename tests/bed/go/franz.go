package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// franz-go puts offsets in a transaction only when one client both consumes and produces. So
// subscribing beside a transactional producer replaces that with a session that does both.
type franz struct {
	producer, consumer               *kgo.Client
	session                          *kgo.GroupTransactSession
	producerOptions, consumerOptions []kgo.Opt
	transactional                    bool

	// The library's callbacks write the rest.
	lock     sync.Mutex
	assigned map[int32]bool
	ackError error
}

func franzOptions(s settings) []kgo.Opt {
	options := []kgo.Opt{
		kgo.SeedBrokers(s.brokers...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, nil)),
	}
	add := func(more ...kgo.Opt) { options = append(options, more...) }
	if s.tls != nil {
		add(kgo.DialTLSConfig(s.tls))
	}
	if s.mechanism != "" {
		login := scram.Auth{User: s.user, Pass: s.password}
		add(kgo.SASL(choose("sasl.mechanism", s.mechanism, map[string]sasl.Mechanism{
			"PLAIN":         plain.Auth{User: s.user, Pass: s.password}.AsMechanism(),
			"SCRAM-SHA-256": login.AsSha256Mechanism(),
			"SCRAM-SHA-512": login.AsSha512Mechanism(),
		})))
	}
	type choices = map[string][]kgo.Opt
	for key, value := range s.rest {
		switch key {
		case "client.id":
			add(kgo.ClientID(value))
		case "linger.ms":
			add(kgo.ProducerLinger(milliseconds(value)))
		case "enable.idempotence":
			add(choose(key, value, choices{"true": nil, "false": {kgo.DisableIdempotentWrite()}})...)
		case "transactional.id":
			add(kgo.TransactionalID(value))
		case "transaction.timeout.ms":
			add(kgo.TransactionTimeout(milliseconds(value)))
		case "metadata.max.age.ms":
			// It refuses a maximum below its minimum, which is 5 s by default.
			add(kgo.MetadataMaxAge(milliseconds(value)), kgo.MetadataMinAge(milliseconds(value)))
		case "group.id":
			add(kgo.ConsumerGroup(value))
		case "group.protocol":
			add(choose(key, value, choices{"classic": nil, "consumer": {kgo.ServerSideBalancer()}})...)
		case "isolation.level":
			committed := kgo.FetchIsolationLevel(kgo.ReadCommitted())
			add(choose(key, value, choices{"read_committed": {committed}})...)
		case "auto.offset.reset":
			add(choose(key, value, choices{"earliest": nil})...)
		case "enable.auto.commit":
			add(choose(key, value, choices{"false": {kgo.DisableAutoCommit()}})...)
		default:
			unknown(key)
		}
	}
	return options
}

func (*franz) module() string { return "github.com/twmb/franz-go" }

func (f *franz) newProducer(s settings) (err error) {
	if f.session != nil {
		f.consumer, f.session = nil, nil
	}
	if f.producer != nil {
		f.producer.Close()
	}
	f.producerOptions, f.transactional = franzOptions(s), s.rest["transactional.id"] != ""
	f.producer, err = kgo.NewClient(f.producerOptions...)
	return err
}

func (f *franz) initTransactions() error {
	_, _, err := f.producer.ProducerID(context.Background())
	return err
}

func (f *franz) begin() error {
	if f.session != nil {
		return f.session.Begin()
	}
	return f.producer.BeginTransaction()
}

func (f *franz) send(r record) error {
	message := &kgo.Record{Topic: r.topic, Partition: r.partition, Value: []byte(r.value)}
	return f.producer.ProduceSync(context.Background(), message).FirstErr()
}

func (f *franz) enqueue(r record) error {
	message := &kgo.Record{Topic: r.topic, Partition: r.partition, Value: []byte(r.value)}
	f.producer.Produce(context.Background(), message, nil)
	return nil
}

// A session commits what it has polled, so that is the only offset that can be asked for.
func (f *franz) sendOffset(r record) error {
	polled := f.session.Client().UncommittedOffsets()[r.topic][r.partition].Offset
	if polled != r.offset {
		return fmt.Errorf("the session would commit offset %d, not %d", polled, r.offset)
	}
	return nil
}

func (f *franz) commit() error { return f.end(kgo.TryCommit) }

func (f *franz) abort() error { return f.end(kgo.TryAbort) }

func (f *franz) end(how kgo.TransactionEndTry) error {
	if f.session == nil {
		return f.producer.EndTransaction(context.Background(), how)
	}
	committed, err := f.session.End(context.Background(), how)
	if err == nil && committed != bool(how) {
		return errors.New("the session aborted the transaction")
	}
	return err
}

func (f *franz) closeProducer() error {
	f.producer.Close()
	return nil
}

func (f *franz) newConsumer(s settings) error {
	f.consumerOptions = franzOptions(s)
	return f.leave()
}

func (f *franz) subscribe(topics []string) (err error) {
	f.assigned = map[int32]bool{}
	options := append(f.consumerOptions,
		kgo.ConsumeTopics(topics...),
		kgo.OnPartitionsAssigned(f.track(true)),
		kgo.OnPartitionsRevoked(f.track(false)),
		kgo.OnPartitionsLost(f.track(false)),
	)
	if !f.transactional {
		f.consumer, err = kgo.NewClient(options...)
		return err
	}
	if f.producer != nil {
		f.producer.Close()
	}
	f.session, err = kgo.NewGroupTransactSession(append(options, f.producerOptions...)...)
	if err == nil {
		f.producer, f.consumer = f.session.Client(), f.session.Client()
	}
	return err
}

func (f *franz) track(held bool) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		f.lock.Lock()
		defer f.lock.Unlock()
		for _, partitions := range topics {
			for _, partition := range partitions {
				f.assigned[partition] = held
			}
		}
		maps.DeleteFunc(f.assigned, func(_ int32, held bool) bool { return !held })
	}
}

func (f *franz) next(timeout time.Duration) (*record, error) {
	records, err := f.fetch(timeout, 1)
	if len(records) == 0 {
		return nil, err
	}
	return &records[0], err
}

// A limit of 0 is none.
func (f *franz) fetch(timeout time.Duration, limit int) (records []record, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	fetches := f.consumer.PollRecords(ctx, limit)
	for r := range fetches.RecordsAll() {
		records = append(records, record{r.Topic, r.Partition, r.Offset, string(r.Value)})
	}
	if err := fetches.Err(); !errors.Is(err, context.DeadlineExceeded) {
		return records, err
	}
	return records, nil
}

func (f *franz) assignment() []int32 {
	f.lock.Lock()
	defer f.lock.Unlock()
	return slices.Collect(maps.Keys(f.assigned))
}

func (f *franz) checkpoint() error {
	return f.consumer.CommitUncommittedOffsets(context.Background())
}

func (f *franz) leave() error {
	if f.consumer != nil {
		f.consumer.Close()
	}
	if f.session != nil {
		f.producer = nil
	}
	f.consumer, f.session = nil, nil
	return nil
}

func (f *franz) share(topic string, s settings) (err error) {
	group := kgo.ShareGroup(s.take("group.id"))
	acked := kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
		f.lock.Lock()
		defer f.lock.Unlock()
		f.ackError = errors.Join(f.ackError, results.Error())
	})
	f.consumer, err = kgo.NewClient(append(franzOptions(s), group, acked, kgo.ConsumeTopics(topic))...)
	return err
}

func (f *franz) take(timeout time.Duration) (taken []string, err error) {
	records, err := f.fetch(timeout, 0)
	for _, r := range records {
		taken = append(taken, r.String())
	}
	f.consumer.MarkAcks(kgo.AckAccept)
	flushed := f.consumer.FlushAcks(context.Background())
	f.lock.Lock()
	defer f.lock.Unlock()
	return taken, errors.Join(err, flushed, f.ackError)
}
