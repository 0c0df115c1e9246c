/* What is known of the insides of libstdc++ and Rust's library, to show them in a user's terms. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A container whose nodes are linked by pointers to a base class, which lacks the value. */
typedef struct {
    const char *base;            /* that class, as type_name_tidy() spells it */
    const char *sequence, *map;  /* the container's name, without and with keys */
    const char *const fields[5]; /* of the base class, 8 bytes apart; ended by NULL */
} NodeKind;

typedef enum {
    ROLE_NODE,     /* it is a node */
    ROLE_LINKS,    /* its pointers to the base class lead to nodes */
    ROLE_ELEMENTS, /* its pointer to bytes leads to an array of values */
    ROLE_STORAGE,  /* it is bytes that hold a value */
} TemplateRole;

typedef struct {
    const char *prefix; /* of the name, with its scope */
    TemplateRole role;
    unsigned argument; /* the one that is the type of the values */
    const NodeKind *node;
} LibraryTemplate;

typedef struct {
    const char *name, *shown;
    bool to_array; /* it points into an array */
} LibraryMember;

/* These take a type's name with its scope, as DWARF has it. Look-ups give NULL for no match. */
bool library_owns_type(const char *name);
const LibraryTemplate *library_template(const char *name);
bool library_caches_hash(const char *name);

/* Whether a typedef is one of POSIX's, such as a mutex, whose fields mean nothing to its users. */
bool library_hides_type(const char *name);

const LibraryMember *library_member(const char *name);

/* Whether a Rust function, by its linkage name, is of the standard library. */
bool library_owns_function(const char *linkage_name);

/*
 * "std::list<Order>" for "Order", and "std::map<int, Order>" for "std::pair<const int, Order>", for
 * which it sets `keyed`. The caller frees it.
 */
char *library_container_name(const NodeKind *kind, const char *value, bool *keyed);
