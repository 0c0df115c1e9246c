// Writes, parses, sorts and sums a log of orders, in goroutines. usage: orders ROUNDS
package main

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"os"
	"regexp"
	"sort"
	"strconv"
)

type order struct {
	ID       int
	Customer string
	Cents    int
}

var pattern = regexp.MustCompile(`id=(\d+) customer=(\w+) cents=(\d+)`)

func write(seed int) (lines []string) {
	random := rand.New(rand.NewSource(int64(seed)))
	for id := 0; id < 5000; id++ {
		lines = append(lines, fmt.Sprintf("id=%d customer=c%d cents=%d", id, random.Intn(300), random.Intn(100000)))
	}
	return lines
}

func parse(line string) order {
	found := pattern.FindStringSubmatch(line)
	id, _ := strconv.Atoi(found[1])
	cents, _ := strconv.Atoi(found[3])
	return order{id, found[2], cents}
}

func round(seed int) int {
	var orders []order
	for _, line := range write(seed) {
		orders = append(orders, parse(line))
	}
	sort.Slice(orders, func(a, b int) bool { return orders[a].Customer < orders[b].Customer })
	totals := map[string]int{}
	for _, each := range orders {
		totals[each.Customer] += each.Cents
	}
	text, _ := json.Marshal([]any{orders, totals})
	return len(text)
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	seeds, results := make(chan int, rounds), make(chan int)
	for seed := 0; seed < rounds; seed++ {
		seeds <- seed
	}
	for worker := 0; worker < 4; worker++ {
		go func() {
			for seed := range seeds {
				results <- round(seed)
			}
		}()
	}
	sum := 0
	for ; rounds > 0; rounds-- {
		sum += <-results
	}
	fmt.Println(sum)
}
