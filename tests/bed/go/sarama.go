package main

import (
	"log"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

type saramaDriver struct {
	producerSettings settings
	producer         sarama.SyncProducer
	*saramaMember
}

func saramaConfig(s settings) *sarama.Config {
	sarama.Logger = log.Default()
	config := sarama.NewConfig()
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes = true
	config.Net.TLS.Enable, config.Net.TLS.Config = s.tls != nil, s.tls
	if s.mechanism != "" {
		hash := choose("sasl.mechanism", s.mechanism, map[string]scram.HashGeneratorFcn{
			"PLAIN": nil, "SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512,
		})
		login := &config.Net.SASL
		login.Enable, login.Mechanism = true, sarama.SASLMechanism(s.mechanism)
		login.User, login.Password = s.user, s.password
		login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: hash} }
	}
	flags := map[string]bool{"true": true, "false": false}
	for key, value := range s.rest {
		switch key {
		case "client.id":
			config.ClientID = value
		case "linger.ms":
			config.Producer.Flush.Frequency = milliseconds(value)
		case "enable.idempotence":
			config.Producer.Idempotent = choose(key, value, flags)
		case "transactional.id":
			config.Producer.Transaction.ID = value
		case "transaction.timeout.ms":
			config.Producer.Transaction.Timeout = milliseconds(value)
		case "metadata.max.age.ms":
			config.Metadata.RefreshFrequency = milliseconds(value)
		case "isolation.level":
			levels := map[string]sarama.IsolationLevel{"read_committed": sarama.ReadCommitted}
			config.Consumer.IsolationLevel = choose(key, value, levels)
		case "auto.offset.reset":
			starts := map[string]int64{"earliest": sarama.OffsetOldest}
			config.Consumer.Offsets.Initial = choose(key, value, starts)
		case "enable.auto.commit":
			config.Consumer.Offsets.AutoCommit.Enable = choose(key, value, flags)
		default:
			unknown(key)
		}
	}
	// sarama refuses to be idempotent or transactional without these.
	if config.Producer.Idempotent || config.Producer.Transaction.ID != "" {
		config.Producer.Idempotent = true
		config.Producer.RequiredAcks = sarama.WaitForAll
		config.Net.MaxOpenRequests = 1
	}
	return config
}

// sarama leaves SCRAM to the application.
type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (c *scramClient) Begin(user, password, authorizationID string) error {
	client, err := c.hash.NewClient(user, password, authorizationID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}

func (*saramaDriver) module() string { return "github.com/IBM/sarama" }

// Making a producer asks for its producer id, so that waits for its first use.
func (d *saramaDriver) newProducer(s settings) (err error) {
	if d.producer != nil {
		err = d.producer.Close()
	}
	d.producerSettings, d.producer = s, nil
	return err
}

func (d *saramaDriver) initTransactions() (err error) {
	s := d.producerSettings
	d.producer, err = sarama.NewSyncProducer(s.brokers, saramaConfig(s))
	return err
}

func (d *saramaDriver) begin() error { return d.producer.BeginTxn() }

func (d *saramaDriver) send(r record) error {
	if d.producer == nil {
		if err := d.initTransactions(); err != nil {
			return err
		}
	}
	_, _, err := d.producer.SendMessage(&sarama.ProducerMessage{
		Topic: r.topic, Partition: r.partition, Value: sarama.StringEncoder(r.value),
	})
	return err
}

// The synchronous producer wraps the other kind, and neither exists until it has its producer id.
func (d *saramaDriver) enqueue(r record) error {
	err := d.initTransactions()
	if err == nil {
		go d.send(r)
	}
	return err
}

func (d *saramaDriver) sendOffset(r record) error {
	offsets := map[string][]*sarama.PartitionOffsetMetadata{
		r.topic: {{Partition: r.partition, Offset: r.offset, LeaderEpoch: -1}},
	}
	return d.producer.AddOffsetsToTxnWithGroupMetadata(offsets, d.groupMetadata())
}

func (d *saramaDriver) commit() error { return d.producer.CommitTxn() }

func (d *saramaDriver) abort() error { return d.producer.AbortTxn() }

func (d *saramaDriver) closeProducer() error { return d.producer.Close() }

func (d *saramaDriver) newConsumer(s settings) (err error) {
	if err := d.leave(); err != nil {
		return err
	}
	d.saramaMember, err = newSaramaMember(s)
	return err
}

func (d *saramaDriver) leave() (err error) {
	if d.saramaMember != nil {
		err = d.group.Close()
	}
	d.saramaMember = nil
	return err
}
