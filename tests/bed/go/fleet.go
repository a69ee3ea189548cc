package main

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A fleet is many drivers in one process, for tests/bed/src/fleet.rs.
type fleet []library

// run has so many pods follow a script at once.
func (f *fleet) run(size int, words []string) []string {
	for len(*f) < size {
		*f = append(*f, newLibrary())
	}
	reports := make([]string, size)
	var running sync.WaitGroup
	for number, pod := range (*f)[:size] {
		script := strings.ReplaceAll(strings.Join(words, "\t"), "{pod}", strconv.Itoa(number))
		running.Go(func() { reports[number] = follow(pod, script) })
	}
	running.Wait()
	return reports
}

func follow(pod library, script string) string {
	began := time.Now()
	for step := range strings.SplitSeq(script, "\t&&\t") {
		words := strings.Split(step, "\t")
		if _, err := run(pod, words[0], words[1:]); err != nil {
			return fmt.Sprint(time.Since(began).Milliseconds(), " ", oneLine(err))
		}
	}
	return fmt.Sprint(time.Since(began).Milliseconds())
}
