from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from drivegen.evaluators.pdms.closed.graph import fewest_steps

nodes = st.integers(0, 7)


@settings(max_examples=500)
@given(st.lists(st.tuples(nodes, nodes), min_size=8, max_size=18, unique=True), st.sets(nodes.filter(bool), max_size=2))
def test_the_search_picks_the_path_of_one_that_keeps_repeats(links, goals):
    neighbours = defaultdict(list)
    for source, target in links:
        neighbours[source].append(target)
    levels, expected = [[0]], []
    for _ in range(5):
        if reached := [node for node in levels[-1] if node in goals]:
            expected = reached[:1]
            for level in reversed(levels[:-1]):
                expected.insert(0, [node for node in level if expected[0] in neighbours[node]][-1])
            break
        levels.append([child for node in levels[-1] for child in neighbours[node]])
    assert fewest_steps(neighbours, 0, goals, 5) == expected
