"""Writes traces with known waits, in the way of Score-P: `make_trace.py SCENARIO DIRECTORY`.

Times are in milliseconds.
"""

import sys

import otf2
from otf2.enums import CollectiveOp, GroupType, Paradigm, RegionRole

MS = 10**6
NO_ROOT = 2**32 - 1


class Rank:
    def __init__(self, trace, location, world):
        self.definitions, self.world, self.time = trace.definitions, world, 1
        self.events = trace.event_writer_from_location(location)

    def call(self, name, until, start=(), end=(), **kind):
        """`start` and `end` have records: a method's name, and its arguments."""
        paradigm = Paradigm.MPI if name.startswith("MPI_") else Paradigm.USER
        region = self.definitions.region(name, **({"paradigm": paradigm} | kind))
        self.events.enter(self.time, region)
        for method, *arguments in start:
            getattr(self.events, method)(self.time, *arguments)
        self.time = max(self.time, until * MS + 1)
        for method, *arguments in end:
            getattr(self.events, method)(self.time, *arguments)
        self.events.leave(self.time, region)

    def send(self, peer, until):
        self.call("MPI_Send", until, start=[("mpi_send", peer, self.world, 0, 1000)])

    def receive(self, peer, until):
        self.call("MPI_Recv", until, end=[("mpi_recv", peer, self.world, 0, 1000)])

    def collective(self, name, until, operation, root=NO_ROOT):
        end = ("mpi_collective_end", operation, self.world, root, 8, 8)
        self.call(name, until, start=[("mpi_collective_begin",)], end=[end])


def chain(a, b, c):
    """Rank 2 waits for rank 1, but only because that waits for rank 0."""
    a.call("produce", 1000)
    a.send(1, 1000)
    b.receive(0, 1010)
    b.send(2, 1010)
    c.receive(1, 1020)


def skewed(a, b, c):
    """The clock of rank 1 is 400 ms ahead, which hides that it waits for 300 ms."""
    b.call("start", 400)
    for rank, until in ((a, 1), (b, 401), (c, 1)):
        rank.collective("MPI_Barrier", until, CollectiveOp.BARRIER)
    a.call("produce", 300)
    a.send(1, 300)
    b.receive(0, 701)
    c.call("tidy", 1000)


def receiver(a, b, _):
    a.send(1, 1000)
    b.call("tidy", 900)
    b.receive(0, 1000)


def moving(*ranks):
    """Each rank is the slow one in turn, and each collective takes 10 ms."""
    for step in range(30):
        for number, rank in enumerate(ranks):
            rank.call("solve", 50 * step + (40 if step % 3 == number else 10))
            rank.collective("MPI_Allreduce", 50 * step + 50, CollectiveOp.ALLREDUCE)


def uneven(a, b, c):
    """Rank 0 has more work in each step, and the others wait for its messages."""
    for step in range(1, 11):
        for rank, work in ((a, 100), (b, 20), (c, 20)):
            rank.call("solve", 100 * step - 100 + work)
        for peer, rank in ((1, b), (2, c)):
            a.send(peer, 0)
            rank.receive(0, 100 * step)


def order(a, b, c):
    """Rank 1 waits first for the second of its receives, and then in a broadcast."""
    a.send(1, 0)
    a.call("produce", 300)
    a.send(1, 300)
    b.call("MPI_Irecv", 0, start=[("mpi_irecv_request", 1)])
    b.call("MPI_Irecv", 0, start=[("mpi_irecv_request", 2)])
    b.call("MPI_Wait", 300, end=[("mpi_irecv", 0, b.world, 0, 1000, 2)])
    b.call("MPI_Wait", 300, end=[("mpi_irecv", 0, b.world, 0, 1000, 1)])
    a.call("produce", 400)
    c.call("tidy", 700)
    for rank, until in ((a, 400), (b, 400), (c, 700)):
        rank.collective("MPI_Bcast", until, CollectiveOp.BCAST, root=0)


def overlap(a, b, c):
    """Two collectives that do not block. Rank 2 starts the second late."""
    for rank in (a, b, c):
        rank.call("MPI_Ibarrier", 0, start=[("non_blocking_collective_request", 1)])
    c.call("produce", 500)
    b.call("tidy", 100)
    for rank, order in ((a, (1, 2)), (b, (2, 1)), (c, (1, 2))):
        rank.call("MPI_Ibarrier", 0, start=[("non_blocking_collective_request", 2)])
        for request in order:
            end = ("non_blocking_collective_complete", CollectiveOp.BARRIER, rank.world, NO_ROOT)
            rank.call("MPI_Wait", 500 if request == 2 else 50, end=[(*end, 0, 0, request)])


def devices(a, b, c):
    a.call("hipStreamSynchronize", 100, paradigm=Paradigm.HIP, region_role=RegionRole.WRAPPER)
    b.call("clFinish", 200)
    c.call("cuCtxSynchronize", 400)


with otf2.writer.open(sys.argv[2], timer_resolution=10**9) as trace:
    definitions, locations = trace.definitions, []
    node = definitions.system_tree_node("host", class_name="node")
    for number in range(3):
        group = definitions.location_group(f"MPI Rank {number}", system_tree_parent=node)
        locations.append(definitions.location("Master thread", group=group))
    of_mpi = {"paradigm": Paradigm.MPI, "members": locations}
    definitions.group("ranks", group_type=GroupType.COMM_LOCATIONS, **of_mpi)
    members = definitions.group("world", group_type=GroupType.COMM_GROUP, **of_mpi)
    world = definitions.comm("MPI_COMM_WORLD", members)
    ranks = [Rank(trace, location, world) for location in locations]
    for rank in ranks:
        rank.call("MPI_Init", 0)
    globals()[sys.argv[1]](*ranks)
    for rank in ranks:
        rank.call("MPI_Finalize", 0)
