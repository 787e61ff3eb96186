"""What a call of `Job.run` gives back."""

import html
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from calopipe import foreign, given
from calopipe.engine import library
from calopipe.engine.handle import Output, table_data, view
from calopipe.engine.recipe import Recipe
from calopipe.engine.wiring import Kept, Wiring
from calopipe.errors import Error, missing
from calopipe.job import without_point
from calopipe.units import Array

if TYPE_CHECKING:
    from calopipe.events import Batch
    from calopipe.plot.page import Page

PointChoice = int | Mapping[str, object] | None


def choose_point(points: list[dict[str, str]], point: PointChoice) -> int | None:
    """The number of the one point of a scan that fits; None for no choice."""
    if point is None:
        return None
    if isinstance(point, Mapping):
        from calopipe.results import fits

        fitting = [number for number, settings in enumerate(points) if fits(settings, point)]
    else:
        fitting = [int(point)] if 0 <= point < len(points) else []
    if len(fitting) != 1:
        raise Error(f"{len(fitting)} of the job's {len(points)} scan points fit {point}; expected one")
    return fitting[0]


class Result:
    """The kept collections of some events. It and its arrays stay valid after the job is gone.

    Arrays belong to the library, and lie on the device, that the hits did. In a scan, `point` picks a point, by number
    or as {"section.key": value}.
    """

    def __init__(
        self,
        output: Output,
        wiring: Wiring,
        hits: given.Table | None,
        recipe: Recipe,
        fed: dict[str, given.Table] | None = None,
    ) -> None:
        self._output, self._wiring, self._hits = output, wiring, hits
        self._recipe, self._fed = recipe, fed  # with which `display` runs an event again
        self._labelled: dict[str, Output] = {}

    def __len__(self) -> int:
        """The number of events."""
        return int(self._output.events.count)

    def __repr__(self) -> str:
        tables = self._output.events.tables
        rows = [f"{self._output.offsets(tables[kept.index])[-1]} {name}" for name, kept in self._wiring.kept.items()]
        return f"<calopipe.Result of {len(self)} events {self._output.place}: {', '.join(rows)}>"

    def __reduce__(self) -> Any:
        raise TypeError("a calopipe.Result cannot be pickled; send its labels(), arrays() or events")

    @property
    def points(self) -> list[dict[str, str]]:
        """The settings of each point of a scan."""
        return self._wiring.points

    @property
    def tables(self) -> list[str]:
        """The names that `arrays` takes."""
        return [name for name in self._wiring.kept if name != "events"]

    @property
    def skipped(self) -> dict[int, str]:
        """Why job.on_error = skip left events without rows, by their place in the call."""
        reasons = self._output.events.skip_reasons[: len(self)]
        return {place: reason.decode(errors="replace") for place, reason in enumerate(reasons) if reason}

    def _stored(self, name: str, point: PointChoice) -> str:
        kept = self._wiring.kept
        if point is None and name in kept:
            return name
        number = choose_point(self.points, point)
        copies = {without_point(stored)[1]: stored for stored in kept if without_point(stored)[0] == name}
        if number in copies or None in copies:
            return copies.get(number) or copies[None]
        if copies:
            raise Error(f'the job is a scan, with "{name}" for each point; choose one with point=')
        if name in self._wiring.made:
            raise Error(f'the job does not keep "{name}"; name it in calopipe.Job(..., keep=[...])')
        raise missing("the result", "table", name, self.tables)

    def _columns(self, kept: Kept, scalars: bool) -> dict[str, Any]:
        table = self._output.events.tables[kept.index]
        chosen = [i for i, (*_, flags) in enumerate(kept.columns) if table.columns[i] and bool(flags) == scalars]
        return {kept.columns[i][0]: array for i, array in zip(chosen, self._output.columns(table, chosen), strict=True)}

    def arrays(self, table: str = "clusters", point: PointChoice = None) -> dict[str, Any]:
        """A table, such as "clusters" or "clusters_members", as "offsets", its columns and any "scalars"."""
        kept = self._wiring.kept[self._stored(table, point)]
        offsets = self._output.offsets(self._output.events.tables[kept.index]).copy()
        arrays = {"offsets": foreign.send(offsets, self._output.place)} | self._columns(kept, False)
        return arrays | {"scalars": scalars} if (scalars := self._columns(kept, True)) else arrays

    def _hits_table(self, held: list[object]) -> tuple[library.TableData, bool]:
        """The hits for the labeller, and whether they have ids."""
        if self._hits is not None:
            ids = self._hits.columns.values()
            return table_data(self._hits.offsets, ids, self._output.place, held), bool(ids)
        if "hits" not in self._wiring.kept:
            raise Error('labels need hits: give the job hits=, or name "hits" in calopipe.Job(..., keep=[...])')
        own = self.arrays("hits")
        held.append(own)
        return table_data(own["offsets"], [own["id"]] if "id" in own else [], foreign.HOST, held), "id" in own

    def _labels(self, clusters: str, point: PointChoice) -> Output:
        name = self._stored(clusters, point)
        if name not in self._labelled:
            kept, tables = self._wiring.kept, self._output.events.tables
            if (members := kept.get(f"{name}_members")) is None:
                raise Error(f'"{clusters}" has no members, so it gives the hits no labels')
            parts = [members]
            if (clustered := members.references.get("hit", "hits")) != "hits":
                parts.append(kept.get(clustered) or self._wiring.selections.get(clustered, members))
                if "source_row" not in parts[1].references:
                    raise Error(f'"{clusters}" is made of "{clustered}", not of hits; take arrays("{name}_members")')
            held: list[object] = []
            hits, has_ids = self._hits_table(held)
            inputs = [hits, tables[kept[name].index], *(tables[part.index] for part in parts)]
            schemas, place = tuple(part.columns for part in parts), self._output.place
            self._labelled[name] = self._wiring.labeller.label(len(self), inputs, schemas, has_ids, place)
        return self._labelled[name]

    def labels(self, clusters: str = "clusters", point: PointChoice = None) -> Any:
        """An int32 for each hit, in the caller's order: its cluster's row in the event, or -1.

        A hit that several clusters share takes the one with the largest share, and among equals the first.
        """
        labelled = self._labels(clusters, point)
        return labelled.columns(labelled.events.tables[0], [0])[0]

    def weights(self, clusters: str = "clusters", point: PointChoice = None) -> Any:
        """A float32 for each hit: its share in the cluster that `labels` names, or 0."""
        labelled = self._labels(clusters, point)
        return labelled.columns(labelled.events.tables[0], [1])[0]

    def hit_labels(self, clusters: str = "clusters", point: PointChoice = None) -> Any:
        """`labels` and `weights` as an awkward array, [event][hit], of records with `label` and `weight`."""
        import awkward as ak

        labelled = self._labels(clusters, point)
        table = labelled.events.tables[0]
        label, weight = map(foreign.to_host, labelled.columns(table, [0, 1]))
        return ak.unflatten(ak.zip({"label": label, "weight": weight}), np.diff(labelled.offsets(table)))

    def _on_host(self, kept: Kept, scalars: bool) -> dict[str, Array]:
        types = {name: dtype for name, dtype, *_ in kept.columns}
        return {
            name: foreign.to_host(column).view(types[name]) for name, column in self._columns(kept, scalars).items()
        }

    def batch(self, point: PointChoice = None) -> "Batch":
        """All of it on the host, in the form that the package's writers and plots take."""
        from calopipe.events import Batch, Collection
        from calopipe.results import names_at

        output, events = self._output, self._output.events
        batch = Batch({}, {})
        for name, address, dtype in ("run", events.run, np.uint32), ("event", events.number, np.uint64):
            batch.events[name] = view(output, address, (len(self),), np.dtype(dtype))
        for name, stored in names_at(self._wiring.kept, choose_point(self.points, point)).items():
            kept = self._wiring.kept[stored]
            table = events.tables[kept.index]
            columns, scalars = self._on_host(kept, False), self._on_host(kept, True)
            units = {os.fsdecode(c.name): os.fsdecode(c.unit) for c in table.schema.columns[: table.schema.count]}
            if name == "events":
                batch.events |= scalars
            else:
                batch.collections[name] = Collection(
                    np.diff(output.offsets(table)), columns, scalars, units, references=dict(kept.references)
                )
        return batch

    def at(self, point: PointChoice) -> Any:
        """The `events` of one point of a scan, under the job's own names."""
        from calopipe.reading import to_awkward

        return to_awkward(self.batch(point))

    @cached_property
    def events(self) -> Any:
        """An awkward array on the host, as `calopipe.read` gives it."""
        return self.at(None)

    def display(
        self,
        collection: str | None = None,
        beside: str | None = None,
        *,
        events: int | Iterable[int] = 0,
        point: PointChoice = None,
    ) -> "Page":
        """The event display of the events at these places, which a notebook shows and `save` writes."""
        from calopipe.engine.streaming import sliced
        from calopipe.plot import fetching, page

        places = list(events) if isinstance(events, Iterable) else [events]
        page.check_count(len(places))
        if absent := [place for place in places if not 0 <= place < len(self)]:
            raise Error(f"the result has {len(self)} events, counted from 0, so none at place {absent[0]}")
        wanted = [collection or fetching.likeliest(self.tables) or "clusters", *filter(None, [beside])]
        names, batch = [self._stored(name, point) for name in wanted], self.batch()
        found = [fetching.of_batch(sliced(batch, k, k + 1), names, self._recipe, self._fed, k) for k in places]
        return page.make([scene for scene, _ in found], "calopipe", list({note: 0 for _, note in found if note}))

    def _repr_html_(self) -> str | None:
        """In a notebook: the first event's display, if there is anything to draw."""
        try:
            return f"<p>{html.escape(repr(self))}</p>{self.display()._repr_html_()}"
        except Error:
            return None

    def vectors(self, collection: str = "clusters", point: PointChoice = None) -> Any:
        """Clusters or jets, [event][row], as four-vectors of the package `vector`. See `calopipe.four_vectors`."""
        from calopipe.vectors import four_vectors

        return four_vectors(self.events[self._stored(collection, point)])
