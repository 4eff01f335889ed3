"""Clusters, reprocessing, progress and samples on MariaDB. Other tests cover them on SQLite."""

import json
from contextlib import closing

from pipeline.domain.corrections import Correction
from pipeline.use_cases import decisions, sampling
from pipeline.use_cases.cluster_naming import name_cluster
from pipeline.use_cases.progress import build_progress_report
from tests.harness import PipelineHarness
from tests.use_cases.card_boxes import list_clusters, make_box_pdf, run_until_idle


def test_box_is_clustered_named_counted_and_sampled(tmp_path, sandbox, mariadb):
    harness = PipelineHarness(tmp_path, sandbox, mariadb.create_database())
    services = harness.services
    with closing(services.database) as database:
        jobs = harness.process_file("box.pdf", make_box_pdf(plot_count=4, key_count=3))
        run_until_idle(harness)
        plot_id, key_id = list_clusters(harness)
        name_cluster(services, plot_id, "بطاقة", "ann")
        run_until_idle(harness)
        assert list_clusters(harness) == {key_id: [5, 6, 7]}

        assert sorted(sampling.draw_sample(database, 9)) == sorted(job.id for job in jobs[:4])
        sampling.record_verdict(services, harness.get_job(jobs[0]), "right", "ann")
        sampling.record_verdict(services, harness.get_job(jobs[1]), "wrong", "ann")
        decisions.amend_document(services, harness.get_job(jobs[2]), Correction(), "ann", True)
        harness.drain_queues()

        (quality,) = sampling.build_quality_report(database)
        assert quality["type"] == "بطاقة"
        assert [quality[key] for key in ("pending", "checked", "wrong")] == [1, 3, 1]
        with database.open_connection() as connection:
            report = json.loads(json.dumps(build_progress_report(connection)))
    for progress in (report["overall"], *report["uploads"]):
        names = ("pages", "published", "waiting", "published_without_review")
        assert [progress[name] for name in names] == [7, 4, 3, 3]
