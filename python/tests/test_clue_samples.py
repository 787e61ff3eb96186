"""The shipped CLUE jobs on other people's showers, against their own clusters and the true energy."""

import awkward as ak
import numpy as np
import pytest

import calopipe

pytestmark = pytest.mark.parametrize("job", ["clue", "clue-layers"])


@pytest.fixture
def cluster(convert, shared, program, job):
    def call(name, *options, keys=()):
        convert(shared / "data/samples" / name, *options, "-o", "hits.h5")
        calopipe.run(f"calopipe:{job}.ini", "input.files=hits.h5", "output.file=out.h5", *keys, backend="cpu")
        return calopipe.read("hits.h5"), calopipe.read("out.h5").clusters

    return call


def test_photons_have_pandoras_energy(cluster):
    encoding = "system:5,side:-2,module:8,stave:4,layer:9,submodule:4,x:32:-16,y:-16"
    options = ["--encoding", encoding, "--clusters", "stored=PandoraClusters_EDM4hep"]
    events, clusters = cluster("clic_gamma_barrel.root", *options)
    assert clusters.energy[:, 0].tolist() == pytest.approx(ak.max(events.stored.energy, axis=1).tolist(), rel=0.03)


def test_an_electron_is_one_cluster(cluster):
    options = ["--collections", "ECalBarrelCollection"]
    _, (clusters,) = cluster("global_converter_maps.root", *options, keys=["input.sampling_fraction=0.0279"])
    near = np.sqrt((clusters.x - 1261) ** 2 + (clusters.y + 1015) ** 2 + (clusters.z - 684) ** 2) < 100
    assert clusters.energy[near].tolist() == pytest.approx([35500], rel=0.03)


def test_the_leading_clusters_are_epics(cluster):
    options = ["--collections", "EcalEndcapPRecHits", "--clusters", "stored=EcalEndcapPClusters"]
    events, clusters = cluster("epic-reco.edm4eic.root", *options)
    stored = sorted(events.stored.energy[0].tolist(), reverse=True)
    assert clusters.energy[0, :3].tolist() == pytest.approx(stored[:3], rel=0.05)
