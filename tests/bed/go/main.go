// The driver puts franz-go or sarama, as its argument says, behind the commands of
// tests/bed/src/client.rs.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

type record struct {
	topic     string
	partition int32
	offset    int64
	value     string
}

func (r record) String() string {
	return fmt.Sprintf("%d:%d:%s", r.partition, r.offset, r.value)
}

type library interface {
	module() string
	newProducer(settings) error
	initTransactions() error
	begin() error
	send(record) error
	// enqueue returns as soon as the library has taken the record.
	enqueue(record) error
	sendOffset(record) error
	commit() error
	abort() error
	closeProducer() error
	newConsumer(settings) error
	subscribe(topics []string) error
	// next gives nil if no record comes in time.
	next(timeout time.Duration) (*record, error)
	assignment() []int32
	checkpoint() error
	leave() error
}

// A sharer is a library that has share groups.
type sharer interface {
	share(topic string, s settings) error
	take(timeout time.Duration) ([]string, error)
}

var pods fleet

func newLibrary() library {
	return map[string]library{"franz-go": &franz{}, "sarama": &saramaDriver{}}[os.Args[1]]
}

func main() {
	lib := newLibrary()
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		words := strings.Split(lines.Text(), "\t")
		reply, err := run(lib, words[0], words[1:])
		if err != nil {
			fmt.Println("error\t" + oneLine(err))
		} else {
			fmt.Println(strings.Join(append([]string{"ok"}, reply...), "\t"))
		}
	}
}

func run(lib library, command string, args []string) ([]string, error) {
	switch command {
	case "version":
		return version(lib.module())
	case "producer":
		return nil, lib.newProducer(parseSettings(args))
	case "init":
		return nil, lib.initTransactions()
	case "begin":
		return nil, lib.begin()
	case "send":
		return nil, lib.send(record{topic: args[0], partition: int32(number(args[1])), value: args[2]})
	case "enqueue":
		return nil, lib.enqueue(record{topic: args[0], partition: int32(number(args[1])), value: args[2]})
	case "offsets":
		next := record{topic: args[0], partition: int32(number(args[1])), offset: number(args[2])}
		return nil, lib.sendOffset(next)
	case "commit":
		return nil, lib.commit()
	case "abort":
		return nil, lib.abort()
	case "close":
		return nil, lib.closeProducer()
	case "consumer":
		return nil, lib.newConsumer(parseSettings(args))
	case "subscribe":
		return nil, lib.subscribe(args)
	case "poll":
		return poll(lib, int(number(args[0])), milliseconds(args[1]))
	case "assignment":
		var partitions []string
		for _, partition := range lib.assignment() {
			partitions = append(partitions, fmt.Sprint(partition))
		}
		return partitions, nil
	case "checkpoint":
		return nil, lib.checkpoint()
	case "leave":
		return nil, lib.leave()
	case "share":
		return nil, lib.(sharer).share(args[0], parseSettings(args[1:]))
	case "take":
		return lib.(sharer).take(milliseconds(args[0]))
	case "fleet":
		return pods.run(int(number(args[0])), args[1:]), nil
	}
	return nil, fmt.Errorf("unknown command %s", command)
}

func poll(lib library, count int, timeout time.Duration) ([]string, error) {
	var records []string
	deadline := time.Now().Add(timeout)
	for len(records) < count && time.Now().Before(deadline) {
		found, err := lib.next(time.Until(deadline))
		if err != nil {
			return nil, err
		}
		if found != nil {
			records = append(records, found.String())
		}
	}
	return records, nil
}

func version(module string) ([]string, error) {
	build, _ := debug.ReadBuildInfo()
	for _, dependency := range build.Deps {
		if dependency.Path == module {
			return []string{strings.TrimPrefix(dependency.Version, "v")}, nil
		}
	}
	return nil, fmt.Errorf("%s is not in this build", module)
}

func oneLine(err error) string {
	return strings.Join(strings.Fields(err.Error()), " ")
}

func number(text string) int64 {
	return must(strconv.ParseInt(text, 10, 64))
}

func milliseconds(text string) time.Duration {
	return time.Duration(number(text)) * time.Millisecond
}

// must is for a test's own mistakes, which are not to pass for a library's errors.
func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
