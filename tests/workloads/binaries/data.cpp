// As data.c, for classes and the standard containers. It is linked with data_second.cpp.
#include "data_classes.hpp"

#define KEEP extern "C" __attribute__((noinline, used))

// member = shop::Book: orders.begin; shop::Book: orders.end; shop::Order: price
double shop::Book::total() const
{
    double sum = 0;
    for (const Order &order : orders)
        sum += order.price;
    return sum;
}

using shop::Order;

// by_index = std::vector<shop::Order>: begin; shop::Order: amount
KEEP int by_index(const std::vector<Order> &orders, size_t index)
{
    return orders[index].amount;
}

// in_list ~ std::list<shop::Order>: next; !std::list<shop::Order> node: next;
//     !std::list<shop::Order> node: value.price
KEEP double in_list(const std::list<Order> &orders)
{
    double sum = 0;
    for (const Order &order : orders)
        sum += order.price;
    return sum;
}

// in_map ~ std::map<int, shop::Order>: parent; std::map<int, shop::Order> node: left;
//     std::map<int, shop::Order> node: right; !std::map<int, shop::Order> node: key;
//     !std::map<int, shop::Order> node: value.amount; std::map<int, shop::Order> node: some field
KEEP int in_map(const std::map<int, Order> &orders, int key)
{
    auto found = orders.find(key);
    return found == orders.end() ? 0 : found->second.amount;
}

// in_hash_table ~ std::unordered_map<int, float>: size; std::unordered_map<int, float>: next;
//     std::unordered_map<int, float>: buckets; std::unordered_map<int, float>: bucket_count;
//     !std::unordered_map<int, float> bucket: prices; !std::unordered_map<int, float> node: next;
//     !std::unordered_map<int, float> node: key; !std::unordered_map<int, float> node: value
KEEP float in_hash_table(const std::unordered_map<int, float> &prices, int key)
{
    auto found = prices.find(key);
    return found == prices.end() ? 0 : found->second;
}

// owned = std::unique_ptr<shop::Order>: value; shop::Order: amount
KEEP size_t owned(const std::unique_ptr<Order> &order)
{
    return order->amount;
}

// dispatch = Shape: vptr; vtable: shape; Shape: colour
KEEP int dispatch(const Shape *shape)
{
    return shape->sides() + shape->colour;
}

struct Scaler {
    double *weights;

    auto scaling(const int *counts)
    {
        return [this, counts](size_t index) { return weights[index] * double(counts[index]); };
    }
};

// captured ~ !double: scale.this->weights; !int: scale.counts; !Scaler: weights;
//     struct {...}: this; struct {...}: counts
KEEP double captured(const decltype(Scaler().scaling(nullptr)) &scale, size_t index)
{
    return scale(index);
}

struct Guarded {
    long sum;
    std::mutex lock;
};

// with_mutex = Guarded: lock
KEEP int with_mutex(Guarded *guarded)
{
    return guarded->lock.native_handle()->__data.__owner;
}

// bare_link = std::unordered_map or set link: next
KEEP const void *bare_link(const std::__detail::_Hash_node_base *link)
{
    return link->_M_nxt;
}
