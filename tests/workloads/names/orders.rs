// Writes, parses, sorts and sums a log of orders, in two threads. usage: orders ROUNDS
use std::collections::{BTreeMap, HashMap};

struct Order {
    customer: String,
    cents: u64,
}

fn write(mut seed: u64) -> Vec<String> {
    let mut next = |limit| {
        seed = (seed * 48271 + 1) % 2147483647;
        seed % limit
    };
    (0..5000).map(|id| format!("id={} customer=c{} cents={}", id, next(300), next(100000))).collect()
}

fn parse(line: &str) -> Order {
    let fields: HashMap<_, _> = line.split(' ').filter_map(|field| field.split_once('=')).collect();
    Order { customer: fields["customer"].to_string(), cents: fields["cents"].parse().unwrap() }
}

fn round(seed: u64) -> usize {
    let mut orders: Vec<_> = write(seed).iter().map(|line| parse(line)).collect();
    orders.sort_by(|a, b| (&a.customer, a.cents).cmp(&(&b.customer, b.cents)));
    let mut totals = BTreeMap::new();
    for order in orders {
        *totals.entry(order.customer).or_insert(0) += order.cents;
    }
    format!("{:?}", totals).len()
}

fn main() {
    let rounds: u64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let odd = std::thread::spawn(move || (1..rounds).step_by(2).map(round).sum::<usize>());
    let even: usize = (0..rounds).step_by(2).map(round).sum();
    println!("{}", even + odd.join().unwrap());
}
