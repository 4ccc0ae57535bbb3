"""Seeded damage to what nodes print, for every criterion that reads facts. `recorded` fails on any crash."""

import random

import pytest

from pytest_clustermax import catalog
from pytest_clustermax.transport.base import Output
from tests.harness import h100_node, live_cluster, recorded
from tests.harness.recorded import rdma_files, rdma_ports

READERS = {id: declared for id, declared in catalog.criteria().items() if declared.facts or declared.login_facts}
NOISE = ["\n", "\n", " ", ":", "=", "|", ",", "/", "0", "-1", "1e999", "N/A", "<", "{", '"', "\x1b[0m", "é", "error"]


@pytest.fixture(scope="module")
def real_outputs():
    """Every fact as this machine prints it, with a real H100's GPU facts and eight RDMA ports."""
    facts = {fact for declared in READERS.values() for fact in declared.facts + declared.login_facts}
    with live_cluster({"standalone": {}}, read_only=True) as cluster:
        cluster.platform.facts.collect(facts)
        outputs = {fact: cluster.platform.facts.output("local", fact) for fact in facts}
    return outputs | h100_node() | rdma_ports(rdma_files())


def noise(chance, length):
    return "".join(chance.choices(NOISE, k=length))


def damaged(output, chance):
    text = output.stdout if isinstance(output, Output) else output
    start = chance.randrange(len(text) + 1)
    end = chance.choice([start, start + 3, start + 40, len(text)])
    return text[:start] + noise(chance, chance.randrange(3)) + text[end:]


def verdict(id, facts, chance):
    return recorded(id, facts, login=facts, on=chance.choice(READERS[id].platforms), counted=False).verdict


@pytest.mark.parametrize("id", READERS)
def test_noise_never_passes(id):
    chance, declared = random.Random(id), READERS[id]
    facts = {fact: noise(chance, 60) for fact in declared.facts + declared.login_facts}
    assert verdict(id, facts, chance) != "pass"


@pytest.mark.xdist_group("real outputs")  # so that only one worker collects them
@pytest.mark.parametrize("id", READERS)
def test_damage_never_crashes_and_a_time_out_never_passes(id, real_outputs):
    chance, declared = random.Random(id), READERS[id]
    facts = declared.facts + declared.login_facts
    for fact in chance.sample(facts, min(2, len(facts))):
        verdict(id, real_outputs | {fact: damaged(real_outputs[fact], chance)}, chance)
    cut_off = {fact: Output(124, damaged(real_outputs[fact], chance), timed_out=True) for fact in facts}
    assert verdict(id, cut_off, chance) != "pass"
