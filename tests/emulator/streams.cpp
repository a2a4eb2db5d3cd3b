// Streams, events and graphs.
//
// Queued work forms a graph of dependencies. A wait runs only what it depends on, so a missing wait
// shows, and VRGNN_EMULATOR_SEED picks the order among nodes that do not depend on each other.

#include <algorithm>
#include <chrono>
#include <memory>
#include <random>
#include <set>
#include <vector>

#include "driver.h"

using namespace emulator;

namespace {

constexpr u32 NON_BLOCKING = 1, RELAXED_CAPTURE = 2, DISABLE_TIMING = 2;

struct Node;
using Nodes = std::vector<std::shared_ptr<Node>>;

struct Node {
    // Empty once it has run, unless it was captured.
    std::function<void()> work;
    Nodes after;
};

struct Capture {
    // The one that began it comes first.
    std::vector<Stream*> streams;
    bool invalidated = false;
};

struct Event {
    bool keeps_time;
    Nodes last;
    std::shared_ptr<Capture> capture;
    std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

// These and all that they depend on, without what has already run.
Nodes with_ancestors(const Nodes& last) {
    std::set<Node*> seen;
    Nodes found, unvisited = last;
    while (!unvisited.empty()) {
        const auto node = unvisited.back();
        unvisited.pop_back();
        if (!node->work || !seen.insert(node.get()).second) continue;
        found.push_back(node);
        unvisited.insert(unvisited.end(), node->after.begin(), node->after.end());
    }
    return found;
}

void run(const Nodes& last, bool captured) {
    Nodes waiting = with_ancestors(last);
    std::set<Node*> unfinished;
    for (const auto& node : waiting) unfinished.insert(node.get());
    const auto is_ready = [&](const auto& node) {
        return std::none_of(node->after.begin(), node->after.end(),
                            [&](const auto& earlier) { return unfinished.count(earlier.get()); });
    };
    // Seed 1 runs one branch ahead, seed 2 the other, and the rest interleave them.
    const u32 seed = setting("VRGNN_EMULATOR_SEED", 0);
    std::minstd_rand random(seed + waiting.size());
    while (!waiting.empty()) {
        const bool from_front = seed == 1 || seed == 2 ? seed == 1 : random() >> 8 & 1;
        const auto chosen =
            from_front ? std::find_if(waiting.begin(), waiting.end(), is_ready)
                       : std::find_if(waiting.rbegin(), waiting.rend(), is_ready).base() - 1;
        Node& node = **chosen;
        node.work();
        if (!captured) node = {};
        unfinished.erase(&node);
        waiting.erase(chosen);
    }
}

} // namespace

struct emulator::Stream {
    // What the next node depends on, outside a capture and inside one.
    Nodes queued, captured;
    std::shared_ptr<Capture> capture;
    bool stalled = false, polled = false;

    Nodes& last() { return capture ? captured : queued; }
};

Result emulator::enqueue(Stream* stream, std::function<void()> work) {
    if (!host.context) return INVALID_CONTEXT;
    if (!stream) return INVALID_HANDLE;
    if (stream->capture && stream->capture->invalidated) return CAPTURE_INVALIDATED;
    stream->last() = {std::make_shared<Node>(Node{std::move(work), stream->last()})};
    stream->polled = false;
    return SUCCESS;
}

bool emulator::spoils_capture(Stream* stream) {
    return stream && stream->capture && (stream->capture->invalidated = true);
}

void emulator::set_stalled(Stream* stream, bool stalled) { stream->stalled = stalled; }

#pragma GCC visibility push(default)
extern "C" {

// A blocking stream is tied to the default stream, which is not emulated.
Result cuStreamCreateWithPriority(Stream** stream, u32 flags, int) {
    return flags == NON_BLOCKING ? give_in_context(stream, new Stream) : INVALID_VALUE;
}

Result cuStreamDestroy_v2(Stream* stream) { return destroy(stream); }

Result cuStreamSynchronize(Stream* stream) {
    trace(__func__);
    if (!host.context) return INVALID_CONTEXT;
    if (spoils_capture(stream)) return CAPTURE_UNSUPPORTED;
    run(stream->queued, false);
    if (stream->stalled) fault("this wait would never end");
    return SUCCESS;
}

// Work is never found finished at the first look.
Result cuStreamQuery(Stream* stream) {
    if (!host.context) return INVALID_CONTEXT;
    if (spoils_capture(stream)) return CAPTURE_UNSUPPORTED;
    if (stream->polled) run(stream->queued, false);
    stream->polled = true;
    return stream->stalled || !with_ancestors(stream->queued).empty() ? NOT_READY : SUCCESS;
}

Result cuEventCreate(Event** event, u32 flags) {
    return give_in_context(event, new Event{!(flags & DISABLE_TIMING), {}, {}, {}});
}

Result cuEventDestroy_v2(Event* event) { return destroy(event); }

Result cuEventRecord(Event* event, Stream* stream) {
    trace(__func__);
    const auto time = event->time = std::make_shared<std::chrono::steady_clock::time_point>();
    const Result result = enqueue(stream, [time] { *time = std::chrono::steady_clock::now(); });
    event->last = stream->last();
    event->capture = stream->capture;
    return result;
}

// Waiting for an event of a capture draws the stream into that capture.
Result cuStreamWaitEvent(Stream* stream, Event* event, u32) {
    trace(__func__);
    if (!host.context) return INVALID_CONTEXT;
    if (event->capture && event->capture->streams.empty()) return INVALID_VALUE;
    if (stream->capture != event->capture) {
        if (spoils_capture(stream)) return CAPTURE_ISOLATION;
        stream->capture = event->capture;
        stream->capture->streams.push_back(stream);
    }
    stream->last().insert(stream->last().end(), event->last.begin(), event->last.end());
    return SUCCESS;
}

Result cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    for (const Event* event : {start, end}) {
        if (!event->keeps_time || !event->time || event->capture) return INVALID_HANDLE;
        if (!with_ancestors(event->last).empty()) return NOT_READY;
    }
    const std::chrono::duration<float, std::milli> elapsed = *end->time - *start->time;
    return give_in_context(milliseconds, elapsed.count());
}

Result cuStreamBeginCapture_v2(Stream* stream, u32 mode) {
    trace(__func__);
    if (!host.context) return INVALID_CONTEXT;
    if (stream->capture) return ILLEGAL_STATE;
    stream->capture = std::make_shared<Capture>(Capture{{stream}});
    host.captures = true;
    host.forbids_allocation = mode != RELAXED_CAPTURE;
    return SUCCESS;
}

Result cuStreamEndCapture(Stream* stream, Nodes** graph) {
    trace(__func__);
    const auto capture = stream->capture;
    if (!capture || capture->streams[0] != stream) return ILLEGAL_STATE;
    const Nodes last = stream->captured;
    Nodes of_all;
    for (Stream* member : capture->streams) {
        of_all.insert(of_all.end(), member->captured.begin(), member->captured.end());
        member->captured.clear();
        member->capture = nullptr;
    }
    capture->streams.clear();
    host.captures = host.forbids_allocation = false;
    *graph = nullptr;
    if (capture->invalidated) return CAPTURE_INVALIDATED;
    if (with_ancestors(of_all).size() != with_ancestors(last).size()) return CAPTURE_UNJOINED;
    return give(graph, new Nodes(last));
}

Result cuGraphInstantiateWithFlags(Nodes** executable, Nodes* graph, u64) {
    return give_in_context(executable, new Nodes(*graph));
}

Result cuGraphLaunch(Nodes* executable, Stream* stream) {
    trace(__func__);
    if (spoils_capture(stream)) return CAPTURE_UNSUPPORTED;
    return enqueue(stream, [last = *executable] { run(last, true); });
}

Result cuGraphDestroy(Nodes* graph) { return destroy(graph); }

Result cuGraphExecDestroy(Nodes* executable) { return destroy(executable); }
}
#pragma GCC visibility pop
