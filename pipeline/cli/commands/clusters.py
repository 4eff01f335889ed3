"""`mailroom clusters`: list the groups of similar unclassified pages, or give one a type."""

from argparse import Namespace

from pipeline.cli.batch_run import get_operator_name, run_and_report
from pipeline.cli.terminal import print_json, print_table, print_warning
from pipeline.database import clusters
from pipeline.hosts.host import Host, open_host
from pipeline.use_cases.cluster_naming import name_cluster
from pipeline.use_cases.clustering import update_clusters
from shared.errors import RefusedError


def main(options: Namespace) -> int:
    if bool(options.id) != bool(options.type):
        raise RefusedError("To name a cluster, give both its ID and --type.")
    with open_host(options) as host:
        if not options.id:
            update_clusters(host.services)
            _print_clusters(host, options.json)
            return 0

        def assign_type(_: object) -> list[str]:
            name, count = name_cluster(host.services, options.id, options.type, get_operator_name())
            print_warning(f"Documents to be filed as {name}: {count:,}.")
            return []

        return run_and_report(host, options, assign_type)


def _print_clusters(host: Host, is_json: bool) -> None:
    rows = []
    with host.services.database.open_connection() as connection:
        sizes = clusters.count_cluster_sizes(connection)
        for cluster_id, size in sizes.items():
            member_ids = clusters.list_member_ids(connection, cluster_id, None if is_json else 1)
            if is_json:
                print_json({"id": cluster_id, "document_ids": member_ids})
            else:
                titles = [job.title for job in clusters.get_jobs(connection, member_ids)]
                rows.append((cluster_id, f"{size:,}", *titles))
        other_count = clusters.count_unclassified(connection) - sum(sizes.values())
    print_table("Clusters", ("Id", "Documents", "Most typical"), rows)
    if not is_json:
        print_warning(f"Unclassified documents that are in no cluster: {other_count:,}.")
    if rows:
        print_warning("Name a cluster in the review app, or with `mailroom clusters ID --type T`.")
