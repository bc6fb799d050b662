"""Loading the hot loops before the clock starts. The first call on a machine compiles them."""

import numpy as np

from pyfuzz.executor.channel import COMPARISON
from pyfuzz.passes import table
from pyfuzz.search.havoc import Batch, Material, fill_batch
from pyfuzz.search.operands import Edits, Sites, write_operands
from pyfuzz.search.pool import Pool
from pyfuzz.search.rng import draw, seeded
from pyfuzz.search.scheduler import Scheduler


def load_kernels() -> None:
    rng, counts, data = seeded(0), np.zeros(1, np.uint32), np.zeros(1, np.uint8)
    draw(rng)
    scheduler = Scheduler(edge_count=1, base_cost=1)
    scheduler.add(counts, size=0, work=0)
    scheduler.prefer(np.ones(1))
    parents = scheduler.pick(rng, np.zeros(1, np.int64))
    scheduler.charge(parents, counts, counts)

    strings, batch = Pool([b""]).strings, Batch(data, counts, counts)
    fill_batch(rng, Material(strings, strings, strings, data), parents, 1, batch, counts)
    sites = Sites(np.zeros(0, table.COMPARISON), parents, np.zeros(0, np.bool_))
    write_operands(rng, np.zeros(0, COMPARISON), sites, Edits(data, batch, parents, 0, data))
