"""Writes, parses, sorts and sums a log of orders. usage: orders.py ROUNDS"""

import random
import re
import sys
from collections import Counter
from dataclasses import dataclass

LINE = re.compile(r"id=(\d+) customer=(\w+) cents=(\d+)")


@dataclass
class Order:
    id: int
    customer: str
    cents: int


def write(seed):
    pick = random.Random(seed).randrange
    return [f"id={id} customer=c{pick(300)} cents={pick(100000)}" for id in range(5000)]


def parse(line):
    id, customer, cents = LINE.match(line).groups()
    return Order(int(id), customer, int(cents))


def one_round(seed):
    totals = Counter()
    for order in sorted(map(parse, write(seed)), key=lambda order: (order.customer, order.cents)):
        totals[order.customer] += order.cents
    return len(str(totals))


print(sum(one_round(seed) for seed in range(int(sys.argv[1]))))
