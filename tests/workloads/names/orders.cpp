// Writes, parses, sorts and sums a log of orders, in two threads. usage: orders ROUNDS
#include <algorithm>
#include <future>
#include <iostream>
#include <map>
#include <random>
#include <regex>
#include <sstream>

struct Order {
    std::string customer;
    long cents;
};

static std::vector<std::string> write_log(unsigned seed)
{
    std::minstd_rand random(seed);
    std::vector<std::string> lines;
    for (int id = 0; id < 5000; id++) {
        std::ostringstream line;
        line << "id=" << id << " customer=c" << random() % 300 << " cents=" << random() % 100000;
        lines.push_back(line.str());
    }
    return lines;
}

static Order parse(const std::string &line)
{
    static const std::regex pattern(R"(id=(\d+) customer=(\w+) cents=(\d+))");
    std::smatch found;
    std::regex_match(line, found, pattern);
    return {found[2], std::stol(found[3])};
}

static size_t one_round(unsigned seed)
{
    std::vector<Order> orders;
    for (const std::string &line : write_log(seed))
        orders.push_back(parse(line));
    std::sort(orders.begin(), orders.end(), [](const Order &a, const Order &b) {
        return std::tie(a.customer, a.cents) < std::tie(b.customer, b.cents);
    });
    std::map<std::string, long> totals;
    for (const Order &order : orders)
        totals[order.customer] += order.cents;
    return totals.size();
}

static size_t every_other_round(unsigned first, unsigned rounds)
{
    size_t sum = 0;
    for (unsigned seed = first; seed < rounds; seed += 2)
        sum += one_round(seed);
    return sum;
}

int main(int, char **argv)
{
    unsigned rounds = std::strtoul(argv[1], nullptr, 10);
    auto odd = std::async(std::launch::async, every_other_round, 1, rounds);
    size_t even = every_other_round(0, rounds);
    std::cout << even + odd.get() << '\n';
}
