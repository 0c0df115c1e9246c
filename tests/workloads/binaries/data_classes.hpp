// The classes of data.cpp. Compilers describe them only in the unit that constructs them.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace shop
{
struct Item {
    long id;
};

struct Priced {
    double price;
};

struct Order : Item, Priced {
    std::string note;
    int amount;
};

struct Book {
    long version;
    std::vector<Order> orders;

    __attribute__((noinline, used)) double total() const __asm__("member");
};

} // namespace shop

struct Shape {
    virtual int sides() const;
    int colour = 0;
};
