/*
 * A loop is a strongly connected set of blocks. Without the edges back to its entries, the sets
 * that are still connected are its inner loops. Unlike a search for dominating headers, this also
 * finds loops with several entries, which optimizers and computed gotos make.
 */
#include "symbolize/decode/nesting.h"

/* Bounds the work on tangled code. Deeper loops count as part of their parent. */
#define MAX_DEPTH 16
/* The same for the entries of one loop, among which its header is sought. */
#define MAX_ENTRIES 4

typedef struct {
    uint32_t loop;       /* the innermost so far */
    uint32_t order, low; /* Tarjan's numbers; 0 until visited */
    uint32_t next_edge;
    bool on_stack;
    bool entry; /* edges that lead here are cut */
} Node;

typedef struct {
    Flow *flow;
    Node *nodes;
    GArray *loops;
    uint32_t *stack, *path;
    uint32_t stack_size, path_size, visited;
    uint32_t depth;
} Search;

static bool leads_to_itself(const Search *search, uint32_t node)
{
    const FlowEdges *edges = &search->flow->successors;
    for (uint32_t e = edges->start[node]; e < edges->start[node + 1]; e++)
        if (edges->to[e] == node)
            return !search->nodes[node].entry;
    return false;
}

static bool entered_from_outside(const Search *search, uint32_t node)
{
    const FlowEdges *edges = &search->flow->predecessors;
    for (uint32_t e = edges->start[node]; e < edges->start[node + 1]; e++)
        if (search->nodes[edges->to[e]].loop != search->nodes[node].loop)
            return true;
    return node == 0;
}

/* Whether a way leads from `entry` back to it, inside its loop and past no other entry. */
static bool has_own_cycle(const Search *search, uint32_t entry)
{
    const FlowEdges *edges = &search->flow->successors;
    g_autofree bool *seen = g_new0(bool, search->flow->block_count + 1);
    g_autofree uint32_t *open = g_new(uint32_t, search->flow->block_count + 1);
    uint32_t count = 0;
    for (open[count++] = entry; count > 0;) {
        uint32_t node = open[--count];
        for (uint32_t e = edges->start[node]; e < edges->start[node + 1]; e++) {
            uint32_t to = edges->to[e];
            if (to == entry)
                return true;
            if (seen[to] || search->nodes[to].entry ||
                search->nodes[to].loop != search->nodes[entry].loop)
                continue;
            seen[to] = true;
            open[count++] = to;
        }
    }
    return false;
}

/*
 * A compiler that peels off a first iteration jumps into the middle of a loop, or of one nested in
 * it. Of the entries with a cycle of their own, the first is the header. The edges to the others
 * stay, since those belong to inner loops. Returns the header, which by default is `members[0]`.
 */
static uint32_t choose_header(Search *search, const uint32_t *members, uint32_t count)
{
    uint32_t entries = 0, cycling[MAX_ENTRIES], cycling_count = 0, header = FLOW_NONE;
    for (uint32_t i = 0; i < count; i++) {
        if (members[i] == search->flow->block_count)
            return members[0];
        entries += search->nodes[members[i]].entry;
    }
    for (uint32_t i = 0; entries > 1 && entries <= MAX_ENTRIES && i < count; i++) {
        if (search->nodes[members[i]].entry && has_own_cycle(search, members[i])) {
            cycling[cycling_count++] = members[i];
            header = MIN(header, members[i]);
        }
    }
    for (uint32_t i = 0; i < cycling_count; i++)
        search->nodes[cycling[i]].entry = cycling[i] == header;
    return cycling_count > 0 ? header : members[0];
}

/* The first of the `members` is the one through which the search came in. */
static void add_loop(Search *search, const uint32_t *members, uint32_t count)
{
    const Flow *flow = search->flow;
    FlowLoop loop = {.parent = search->nodes[members[0]].loop,
                     .depth = search->depth,
                     .first = FLOW_NONE,
                     .innermost = true};
    for (uint32_t i = 0; i < count; i++)
        search->nodes[members[i]].loop = search->loops->len;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t node = members[i];
        search->nodes[node].entry = i == 0 || entered_from_outside(search, node);
        if (node == flow->block_count) {
            loop.threaded = search->nodes[node].entry;
            continue;
        }
        loop.first = MIN(loop.first, flow->blocks[node].first);
        loop.last = MAX(loop.last, flow_block_last(flow, node));
    }
    loop.header = choose_header(search, members, count);
    if (loop.header == flow->block_count)
        loop.header = flow->block_of[loop.first];
    if (loop.parent != FLOW_NONE)
        g_array_index(search->loops, FlowLoop, loop.parent).innermost = false;
    g_array_append_val(search->loops, loop);
}

static void enter(Search *search, uint32_t index)
{
    Node *node = &search->nodes[index];
    node->order = node->low = ++search->visited;
    node->next_edge = search->flow->successors.start[index];
    node->on_stack = true;
    search->stack[search->stack_size++] = index;
    search->path[search->path_size++] = index;
}

static void leave(Search *search)
{
    uint32_t index = search->path[--search->path_size];
    const Node *node = &search->nodes[index];
    if (node->low < node->order) {
        Node *before = &search->nodes[search->path[search->path_size - 1]];
        before->low = MIN(before->low, node->low);
        return;
    }
    uint32_t end = search->stack_size;
    do
        search->nodes[search->stack[--search->stack_size]].on_stack = false;
    while (search->stack[search->stack_size] != index);
    uint32_t count = end - search->stack_size;
    if (count > 1 || leads_to_itself(search, index))
        add_loop(search, &search->stack[search->stack_size], count);
}

/* Tarjan's algorithm, without recursion, among the blocks of one loop. */
static void search_from(Search *search, uint32_t root)
{
    const FlowEdges *edges = &search->flow->successors;
    for (enter(search, root); search->path_size > 0;) {
        uint32_t index = search->path[search->path_size - 1];
        Node *node = &search->nodes[index];
        if (node->next_edge == edges->start[index + 1]) {
            leave(search);
            continue;
        }
        uint32_t to = edges->to[node->next_edge++];
        const Node *next = &search->nodes[to];
        if (next->entry || next->loop != node->loop)
            continue;
        if (!next->order)
            enter(search, to);
        else if (next->on_stack)
            node->low = MIN(node->low, next->order);
    }
}

/* Looks inside the loops from number `first_new` on, or at depth 0 in the whole function. */
static void search_level(Search *search, uint32_t first_new)
{
    uint32_t count = search->flow->block_count + 1;
    search->visited = 0;
    for (uint32_t i = 0; i < count; i++)
        search->nodes[i].order = 0;
    for (uint32_t i = 0; i < count; i++) {
        const Node *node = &search->nodes[i];
        bool root = search->depth == 0 || (node->entry && node->loop >= first_new);
        if (root && !node->order)
            search_from(search, i);
    }
}

void nesting_find_loops(Flow *flow)
{
    uint32_t count = flow->block_count + 1;
    g_autofree Node *nodes = g_new0(Node, count);
    g_autofree uint32_t *stack = g_new(uint32_t, count);
    g_autofree uint32_t *path = g_new(uint32_t, count);
    Search search = {.flow = flow, .nodes = nodes, .stack = stack, .path = path};
    search.loops = g_array_new(FALSE, FALSE, sizeof(FlowLoop));
    for (uint32_t i = 0; i < count; i++)
        nodes[i].loop = FLOW_NONE;

    for (uint32_t first_new = 0; search.depth < MAX_DEPTH; search.depth++) {
        uint32_t known = search.loops->len;
        search_level(&search, first_new);
        if (search.loops->len == known)
            break;
        first_new = known;
    }
    for (uint32_t i = 0; i < flow->block_count; i++)
        flow->blocks[i].loop = nodes[i].loop;
    flow->loop_count = search.loops->len;
    flow->loops = (FlowLoop *)g_array_free(search.loops, FALSE);
}
