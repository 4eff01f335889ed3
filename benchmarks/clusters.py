"""Cost of clustering unclassified pages: their signatures, and up to 50,000 waiting documents."""

import json
import time
from collections import Counter
from contextlib import closing
from unittest.mock import patch

import numpy as np

from benchmarks.measure import measure_command
from pipeline.database import uploads
from pipeline.database.clusters import add_members
from pipeline.database.tables import jobs as jobs_table
from pipeline.domain.identifiers import derive_id
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.states import JobKind, State
from pipeline.engines.clustering import clusters
from pipeline.engines.clustering.signatures import compute_signature
from shared.sql_connection import get_utc_now
from tests.engines.clustering.synthetic import KINDS, build_page, generate_signatures
from tests.harness import MAILROOM_COMMAND, PipelineHarness

_KIND_COUNT = 200


def benchmark_clustering(directory, page_counts=(5_000, 50_000)):
    """Cluster generated signatures of 200 kinds, with a fifth of the pages of no kind."""
    pages = [build_page(kind, seed) for kind in KINDS for seed in range(50)]
    start_time = time.process_time()
    for page in pages:
        compute_signature(page)
    milliseconds = 1000 * (time.process_time() - start_time) / len(pages)
    yield "signature of a page, computed once", f"{milliseconds:.1f} CPU ms"

    for page_count in page_counts:
        signatures, kinds = generate_signatures(page_count, _KIND_COUNT)
        start_time = time.process_time()
        with patch.object(clusters, "merge_groups", wraps=clusters.merge_groups) as merge_groups:
            groups = clusters.find_clusters(signatures)
        seconds = time.process_time() - start_time
        pair_count = sum(len(call.args[1]) ** 2 for call in merge_groups.call_args_list)
        yield (
            f"engine: {page_count:,} pages",
            f"{seconds:.1f} CPU s, {pair_count / page_count**2:.1%} of pairs compared, "
            + _describe_groups([kinds[group] for group in groups], kinds),
        )

    job_ids = _store_documents(directory, signatures)
    kind_by_id = dict(zip(job_ids, kinds, strict=True))
    for label in ("first", "unchanged"):
        cost = measure_command(*MAILROOM_COMMAND, "clusters", "--json", "--data", directory)
        groups = [json.loads(line)["document_ids"] for line in cost.output.splitlines()]
        yield (
            f"clusters --json: {len(job_ids):,} signatures, no blobs, {label}",
            f"{cost.cpu_seconds:.1f} CPU s, {cost.peak_megabytes:.0f} MB, "
            + _describe_groups([[kind_by_id[key] for key in group] for group in groups], kinds),
        )
    cost = measure_command(*MAILROOM_COMMAND, "status", "--json", "--data", directory)
    yield f"status --json: {len(job_ids):,} documents", f"{cost.cpu_seconds:.1f} CPU s"


def _describe_groups(group_kinds, kinds):
    """Count the pages that are in a group of which 98% have their kind. -1 is no kind."""
    majorities = [(len(group), *Counter(group).most_common(1)[0]) for group in group_kinds]
    covered_count = sum(
        count for size, kind, count in majorities if kind >= 0 and count >= 0.98 * size
    )
    return f"{len(group_kinds)} clusters, {covered_count / np.sum(kinds >= 0):.1%} in pure ones"


def _store_documents(directory, signatures):
    now, upload_id = get_utc_now(), derive_id("box")
    job_ids = [derive_id(index) for index in range(len(signatures))]
    template = Job("", JobKind.DOCUMENT, upload_id, State.UNCLASSIFIED, "box.pdf", now, now)
    row = vars(template) | {"findings": [], "page_count": 1, "routings": 1}
    del row["serial"]
    database = PipelineHarness(directory, sandbox=None).services.database
    with closing(database), database.begin_transaction() as connection:
        uploads.create_upload(connection, Upload(upload_id, "box.pdf", None, 0))
        connection.execute(
            jobs_table.insert(),
            [row | {"id": key, "first_page": index + 1} for index, key in enumerate(job_ids)],
        )
        add_members(connection, dict(zip(job_ids, map(bytes, signatures), strict=True)))
    return job_ids
