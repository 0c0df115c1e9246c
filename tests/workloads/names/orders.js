// Writes, parses, sorts and sums a log of orders, between turns of the event loop.
// usage: node orders.js ROUNDS
const LINE = /id=(\d+) customer=(\w+) cents=(\d+)/;

function write(seed) {
    const next = limit => (seed = (seed * 48271 + 1) % 2147483647) % limit;
    return Array.from({length: 5000}, (_, id) => `id=${id} customer=c${next(300)} cents=${next(100000)}`);
}

function parse(line) {
    const [, id, customer, cents] = LINE.exec(line);
    return {id: Number(id), customer, cents: Number(cents)};
}

function compare(a, b) {
    return a.customer < b.customer ? -1 : a.customer > b.customer ? 1 : a.cents - b.cents;
}

function round(seed) {
    const totals = new Map();
    for (const {customer, cents} of JSON.parse(JSON.stringify(write(seed).map(parse).sort(compare))))
        totals.set(customer, (totals.get(customer) ?? 0) + cents);
    return JSON.stringify([...totals]).length;
}

async function main(rounds) {
    let sum = 0;
    for (let seed = 0; seed < rounds; seed++) {
        sum += round(seed);
        await new Promise(setImmediate);
    }
    console.log(sum);
}

main(Number(process.argv[2]));
