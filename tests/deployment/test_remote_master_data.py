"""`--remote --master-data` against a deployment with its own worker."""

from concurrent.futures import ThreadPoolExecutor, wait

from tests.harness import run_mailroom


def test_command_waits_until_deployment_has_loaded_or_refused_each_list(deployment, tmp_path):
    (tmp_path / "purchase_orders.csv").write_text(
        "number,supplier_id,amount,currency\nPO-1,42,600.00,GBP\nPO-2,42,90.00,GBP\n"
    )
    (tmp_path / "companies.csv").write_text("vendor\nNib Ltd\n")
    arguments = ("suppliers", "--remote", "--master-data", tmp_path)

    try:
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(run_mailroom, *arguments, **deployment.settings)
            while wait([future], timeout=0.5).not_done:
                deployment.worker.invoke_function("sweep")
    finally:
        # Other tests share the deployment, and their invoices must not wait for these lists.
        container = deployment.blobs.get_container_client("master-data")
        for name in list(container.list_blob_names()):
            container.delete_blob(name)
        deployment.worker.invoke_function("sweep")

    process = future.result()
    assert process.returncode == 1, process.stderr
    assert "master-data/companies.csv: " in process.stderr
    rows = [line.split() for line in process.stdout.splitlines()]
    assert ["purchase_orders.csv", "2"] in rows
