"""Reads a trace with OTF2's own Python reader, and prints it as JSON.

It fails on a trace that breaks a rule which that reader and otf2-print let pass: nesting, unwind
distances, event counts, the clock's range, what a location group may hold, and that a message
has one size at both ends.
"""

import json
import sys
from collections import defaultdict
from itertools import zip_longest

import _otf2
import otf2
from otf2 import events
from otf2.enums import LocationGroupType, LocationType


def require(condition, *what):
    if not condition:
        sys.exit("broken rule: " + " ".join(map(str, what)))


def path_of(context):
    """The calling contexts, or the tree's nodes, from the root down to this one."""
    path = []
    while context is not None:
        path.append(context)
        context = context.parent
    return path[::-1]


def attributes_of(event):
    """An attribute that names a definition gives its id."""
    attributes = (event.attributes or {}).items()
    return {key.name: getattr(value, "_ref", value) for key, value in attributes}


class Timeline:
    """One location's events, checked as they come."""

    def __init__(self, location, clock):
        self.location, self.clock = location, clock
        self.time, self.count, self.in_thread = clock.global_offset, 0, False
        self.previous, self.open = None, []
        self.samples, self.spans, self.metrics = [], [], defaultdict(list)
        self.threads, self.texts = 0, defaultdict(list)
        self.io, self.under_way = [], {}
        self.sends, self.receives, self.posted = [], [], {}

    def add(self, event):
        name = self.location.name
        end = self.clock.global_offset + self.clock.trace_length
        require(self.time <= event.time <= end, name, "has a time out of order or range")
        self.time, self.count = event.time, self.count + 1
        if isinstance(event, events.CallingContextSample):
            self.move(event)
            attributes = attributes_of(event)
            sample = {"time": event.time, "context": event.calling_context._ref}
            sample["weight"] = attributes.get("vesper::weight", 1)
            self.samples.append(sample | {"period": attributes.get("vesper::period")})
        elif isinstance(event, events.CallingContextEnter):
            self.move(event)
            self.open.append((event.calling_context, event.time, attributes_of(event)))
        elif isinstance(event, events.CallingContextLeave):
            require(self.open, name, "leaves what it did not enter")
            context, start, attributes = self.open.pop()
            require(context is event.calling_context, name, "has spans that do not nest")
            self.previous = context.parent
            span = {"start": start, "end": event.time, "context": context._ref}
            numbers = {key: it for key, it in attributes.items() if not isinstance(it, str)}
            self.spans.append(span | {"attributes": numbers})
        elif isinstance(event, events.Metric):
            require(event.metric.recorder is self.location, name, "records another's metric")
            for member, value in zip(event.metric.metric_class.members, event.values, strict=True):
                self.metrics[member.name].append((event.time, value))
            for key, value in attributes_of(event).items():
                self.texts[key].append(str(value))
        elif type(event).__name__.startswith("IoOperation"):
            self.transfer(event)
        elif type(event).__name__.startswith(("Mpi", "NonBlockingCollective")):
            require(self.open, name, "has a record of MPI outside a call")
            self.communicate(event)
        else:
            begins = isinstance(event, events.ThreadBegin)
            require(begins or isinstance(event, events.ThreadEnd), name, "has a stray", event)
            require(begins != self.in_thread and not self.open, name, "has overlapping threads")
            self.in_thread, self.threads = begins, self.threads + begins

    def communicate(self, event):
        """Keeps each send and receive, and the number of the event that started it."""
        if isinstance(event, events.MpiIrecvRequest):
            self.posted[event.request_id] = self.count
        elif isinstance(event, events.MpiSend | events.MpiIsend):
            self.sends.append((self.count, event.receiver, event))
        elif isinstance(event, events.MpiRecv | events.MpiIrecv):
            started = self.posted.pop(getattr(event, "request_id", None), self.count)
            self.receives.append((started, event.sender, event))

    def transfer(self, event):
        name, key = self.location.name, (event.handle._ref, event.matching_id)
        is_new = isinstance(event, events.IoOperationBegin)
        require(is_new != (key in self.under_way), name, "has I/O out of order")
        if is_new:
            self.under_way[key] = {"handle": event.handle.name, "mode": event.mode.value}
            self.under_way[key] |= {"asked": event.bytes_request, "is_issued": False, "moved": None}
            self.io.append(self.under_way[key])
        elif isinstance(event, events.IoOperationIssued):
            self.under_way[key]["is_issued"] = True
        else:
            self.under_way.pop(key)["moved"] = event.bytes_result

    def move(self, event):
        before, after = path_of(self.previous), path_of(event.calling_context)
        shared = sum(old is new for old, new in zip(before, after, strict=False))
        name = self.location.name
        require(event.unwind_distance == len(after) - shared + 1, name, "has a wrong distance")
        require(not self.open or self.open[-1][0] in after, name, "has a sample outside its span")
        self.previous = event.calling_context

    def finish(self, properties, own_properties):
        location, group = self.location, self.location.group
        require(not self.open and not self.in_thread, location.name, "leaves something open")
        require(self.count == location.number_of_events, location.name, "has a wrong event count")
        creator = group.creating_location_group
        return {
            "name": location.name,
            "is_accelerator": location.type == LocationType.ACCELERATOR_STREAM,
            "group": group.name,
            "properties": properties[group._ref],
            "own_properties": own_properties[location._ref],
            "host": next(
                n.name for n in path_of(group.system_tree_parent) if n.class_name == "machine"
            ),
            "creator": creator.name if creator else None,
            "node": group.system_tree_parent.name,
            "threads": self.threads,
            "samples": self.samples,
            "spans": self.spans,
            "metrics": self.metrics,
            "texts": self.texts,
            "io": self.io,
        }


def match_messages(timelines, definitions):
    channels, received = defaultdict(lambda: ([], [])), []
    for timeline in timelines:
        for side, transfers in enumerate([timeline.sends, timeline.receives]):
            for _, rank, event in sorted(transfers, key=lambda transfer: transfer[0]):
                if side == 1:
                    received.append((event.time - timeline.clock.global_offset, event.msg_length))
                if peer := event.communicator.group.members[rank]:
                    ends = (timeline.location.group._ref, peer.group._ref)[:: 1 - 2 * side]
                    events_of_side = channels[event.communicator._ref, event.msg_tag, ends][side]
                    events_of_side += [None] * attributes_of(event).get("mpi::skipped", 0) + [event]
    pairs = [pair for sides in channels.values() for pair in zip_longest(*sides) if any(pair)]
    matched = [pair for pair in pairs if all(pair)]
    require(all(a.msg_length == b.msg_length for a, b in matched), "a message changes its size")
    return {
        "matched": len(matched),
        "unmatched": len(pairs) - len(matched),
        "backwards": sum(receive.time < send.time for send, receive in matched),
        "launches": sum(comm.name == "MPI_COMM_WORLD" for comm in definitions.comms),
        "received": received,
    }


def check_groups(definitions):
    kinds = defaultdict(set)
    for location in definitions.locations:
        kinds[location.group._ref].add(location.type)
    for group in definitions.location_groups:
        held, creator = kinds[group._ref] - {LocationType.METRIC}, group.creating_location_group
        if group.location_group_type == LocationGroupType.PROCESS:
            require(held == {LocationType.CPU_THREAD}, group.name, "holds", held)
        elif group.location_group_type == LocationGroupType.ACCELERATOR:
            require(held == {LocationType.ACCELERATOR_STREAM}, group.name, "holds", held)
            require(creator, group.name, "has no creator")
        else:
            require(not held, group.name, "has no type, but holds", held)
        if creator:
            is_process = creator.location_group_type == LocationGroupType.PROCESS
            require(is_process, group.name, "was not created by a process")
    for group in definitions.groups:
        members = [id(member) for member in group.members if member is not None]
        require(len(set(members)) == len(members), group.name, "has a member twice")


def describe_context(context):
    region, place = context.region, context.source_code_location
    return {
        "name": region.name,
        "canonical": region.canonical_name,
        "module": region.description,
        "region": region._ref,
        "paradigm": region.paradigm.value,
        "file": place.file if place else "",
        "line": place.line_number if place else 0,
        "parent": context.parent._ref if context.parent else None,
    }


def describe_nodes(definitions):
    properties = defaultdict(dict)
    for item in definitions.system_tree_node_properties:
        properties[item.system_tree_node._ref][item.name] = str(item.value)
    return [
        {
            "name": node.name,
            "class": node.class_name,
            "parent": node.parent.name if node.parent else None,
            "properties": properties[node._ref],
        }
        for node in definitions.system_tree_nodes
    ]


def read(anchor):
    with otf2.reader.open(anchor) as trace:
        definitions, clock = trace.definitions, trace.definitions.clock_properties
        require(clock.timer_resolution == 10**9, "ticks are not nanoseconds")
        check_groups(definitions)
        timelines = {location._ref: Timeline(location, clock) for location in definitions.locations}
        for location, event in trace.events:
            timelines[location._ref].add(event)
        by_group = defaultdict(dict)
        for item in definitions.location_group_properties:
            by_group[item.location_group._ref][item.name] = str(item.value)
        own = defaultdict(dict)
        for item in definitions.location_properties:
            own[item.location._ref][item.name] = str(item.value)
        names = _otf2.Reader_GetPropertyNames(trace.handle)
        return {
            "start": clock.global_offset,
            "length": clock.trace_length,
            "date": clock.realtime_timestamp,
            "properties": {name: _otf2.Reader_GetProperty(trace.handle, name) for name in names},
            "generators": {g.name: g.period for g in definitions.interrupt_generators},
            "units": {member.name: member.unit for member in definitions.metric_members},
            "nodes": describe_nodes(definitions),
            "contexts": [describe_context(context) for context in definitions.calling_contexts],
            "messages": match_messages(timelines.values(), definitions),
            "locations": [timeline.finish(by_group, own) for timeline in timelines.values()],
        }


if __name__ == "__main__":
    print(json.dumps(read(sys.argv[1]), allow_nan=False))
