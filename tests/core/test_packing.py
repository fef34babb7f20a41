import heapq
import math
import random

import pytest

from sennit.core.packing import ONE_AGE, Need, Node, Packer, Pool


class Cluster:
    """Runs each task for its true duration. Only short tasks are sent ahead, and these are not."""

    def __init__(self, nodes=2, cpus=4, memory=100, length=math.inf):
        self.packer, self.now, self.ends = Packer(), 0.0, []
        self.seconds, self.starts, self.shares = {}, {}, {}
        self.pool = self.add_pool(nodes, cpus, memory, length)

    def add_pool(self, nodes, cpus, memory=100, length=math.inf):
        pool = Pool(length, self.now + length)
        for _ in range(nodes):
            self.packer.add(Node(pool, cpus, memory))
        return pool

    def push(self, seconds, priority=0, kind="", limit=0, **need):
        self.seconds[ticket := len(self.seconds)] = seconds
        self.packer.push(ticket, Need(kind or str(ticket), seconds=limit, **need), priority)
        return ticket

    def place(self):
        for booking in self.packer.place(self.now):
            self.starts[booking.ticket], self.shares[booking.ticket] = self.now, booking.shares
            heapq.heappush(self.ends, (self.now + self.seconds[booking.ticket], booking.ticket))

    def step(self):
        self.now, ticket = heapq.heappop(self.ends)
        self.packer.observe(self.packer.release(ticket).need, self.seconds[ticket])
        self.place()

    def run(self):
        self.place()
        while self.ends:
            self.step()


@pytest.mark.parametrize("seed", range(30))
def test_every_task_runs_and_no_node_is_overbooked(seed):
    rng, cluster = random.Random(seed), Cluster(nodes=3)
    other = cluster.add_pool(2, 8)
    for _ in range(80):
        seconds, need = rng.uniform(1, 50), {"cpus": rng.choice([1, 1, 2, 4])}
        need |= {"ranks": rng.choice([1, 1, 3]), "memory": rng.choice([0, 10, 30])}
        cluster.push(seconds, rng.randint(0, 2), rng.choice("ab"), rng.choice([0, 60]), **need)
    cluster.place()
    while cluster.ends:
        for node in (*cluster.pool.nodes, *other.nodes):
            held = [(it.need, it.shares[node]) for it in node.bookings.values()]
            assert sum(need.cpus * ranks for need, ranks in held) <= node.cpus
            assert sum(need.memory * ranks for need, ranks in held) <= node.memory
        for booking in cluster.packer.booked.values():
            assert sum(booking.shares.values()) == booking.need.ranks
            assert len({node.pool for node in booking.shares}) == 1
        cluster.step()
    assert len(cluster.starts) == 80
    assert all(node.free == [8, 100, 0] for node in other.nodes)


@pytest.mark.parametrize("limit", [0, 10])
@pytest.mark.parametrize("large", [{"cpus": 4}, {"ranks": 8}, {"memory": 100}])
def test_a_large_task_does_not_starve_in_a_stream_of_small_ones(large, limit):
    rng, cluster = random.Random(0), Cluster()
    for number in range(300):
        cluster.push(rng.uniform(2, 10), limit=limit, memory=1)
        if number == 7:
            cluster.place()
            ticket = cluster.push(5, **large)
    cluster.run()
    assert cluster.starts[ticket] <= 10


def test_a_gap_takes_what_ends_in_time_and_nothing_that_would_delay_the_large_task():
    cluster = Cluster(nodes=1)
    cluster.push(100, priority=1, cpus=2, limit=100)
    large = cluster.push(10, cpus=4)
    unknown, long, short = cluster.push(5), cluster.push(200, limit=200), cluster.push(9, limit=50)
    cluster.run()
    assert [cluster.starts[it] for it in (short, large, unknown, long)] == [0, 100, 110, 110]


def test_cores_that_the_large_task_will_not_need_are_used_meanwhile():
    cluster = Cluster(nodes=1)
    cluster.push(100, priority=1, cpus=2)
    large, first, second = cluster.push(10, cpus=3), cluster.push(500), cluster.push(500)
    cluster.run()
    assert [cluster.starts[it] for it in (first, large, second)] == [0, 100, 110]


def test_large_tasks_go_first_but_do_not_starve_a_small_one():
    cluster = Cluster(nodes=1)
    small = cluster.push(1)
    for _ in range(3 * ONE_AGE):
        cluster.push(1, cpus=4)
    cluster.run()
    assert cluster.starts[small] == ONE_AGE - 1


def test_ranks_take_the_fewest_nodes():
    cluster = Cluster(nodes=3)
    tasks = [cluster.push(9, 2), cluster.push(9, 1, ranks=3), cluster.push(9, ranks=3, cpus=2)]
    cluster.place()
    assert [list(cluster.shares[it].values()) for it in tasks] == [[1], [3], [2, 1]]
    assert cluster.shares[0].keys() == cluster.shares[1].keys()


def test_a_task_starts_only_where_its_time_or_that_of_its_kind_is_left():
    cluster = Cluster(length=1800)
    cluster.push(1500, kind="solve")
    cluster.run()
    waiting = [
        cluster.push(1, limit=600),
        cluster.push(1, kind="solve"),
        cluster.push(1, limit=1800),
    ]
    fitting = cluster.push(1, limit=200)
    cluster.place()
    assert list(cluster.starts) == [0, fitting]
    fresh = cluster.add_pool(1, 4, length=1790)
    cluster.place()
    assert all(cluster.shares[it].keys() <= fresh.nodes.keys() for it in waiting)


def test_short_tasks_are_sent_ahead_evenly_but_never_behind_long_ones_or_past_a_large_one():
    cluster = Cluster(nodes=3)
    cluster.packer.observe(Need("quick"), 0.01)
    cluster.push(1000, priority=2, cpus=4)
    for _ in range(100):
        cluster.push(0.01, priority=1, kind="quick")
    cluster.push(9, ranks=8)
    behind = cluster.push(0.01, kind="quick")
    cluster.place()
    assert [len(node.bookings) for node in cluster.pool.nodes] == [1, 50, 50]
    assert behind not in cluster.starts
