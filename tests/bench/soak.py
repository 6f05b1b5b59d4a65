from support.soak import churn
from support.world import OUTER, entered_world


def soak():
    with entered_world() as world:
        for sample in churn(world, int(OUTER.get("STEPS") or 100_000)):
            print(sample)
