"""Born-digital cards of two invented kinds that no built-in type matches."""

import json

from pipeline.database import clusters
from pipeline.worker.regrouping import run_regrouping
from tests.harness import concatenate_pdfs
from tests.specimens.drawing import PdfPageBuilder

HOLDERS = [
    *("Ada Quill", "Bram Osier", "Cleo Marsh", "Dov Linden", "Esme Thorn"),
    *("Finn Rowe", "Gus Alder", "Hana Birch", "Ivo Sedge", "Juno Fern"),
]
CROPS = ["Beans", "Leeks", "Kale", "Peas", "Chard"]


def get_plot_values(index):
    return {"holder": HOLDERS[index], "plot": f"P{index}{index * 7 % 10}3"}


def make_plot_card_pdf(index):
    sheet, values = PdfPageBuilder(420, 300), get_plot_values(index)
    sheet.draw_bold_text(24, 40, "ALLOTMENT TENANCY CARD", 15)
    sheet.draw_text(24, 62, "Keep this card with the register of the garden society", 10)
    for y, label, name in ((104, "Holder:", "holder"), (134, "Plot number:", "plot")):
        sheet.draw_text(24, y, label, 11)
        sheet.draw_typewriter_text(130, y, values[name], 12)
    for y, crop, rows in ((176, "Crop grown", "Rows sown"), (200, CROPS[index % 5], f"1{index}")):
        draw_text = sheet.draw_bold_text if y == 176 else sheet.draw_typewriter_text
        draw_text(24, y, crop, 11)
        draw_text(220, y, rows, 11)
    sheet.draw_text(24, 276, "Signature of the warden and stamp of the society", 10)
    return sheet.to_pdf()


def make_key_card_pdf(index):
    sheet = PdfPageBuilder(420, 300)
    sheet.draw_bold_text(170, 110, "BOATHOUSE KEY", 18)
    sheet.draw_text(170, 135, "Whoever finds it should bring\nit to the ferry lodge promptly", 12)
    sheet.draw_typewriter_text(170, 230, HOLDERS[index], 14)
    return sheet.to_pdf()


def make_box_pdf(plot_count=8, key_count=4):
    return concatenate_pdfs(
        *map(make_plot_card_pdf, range(plot_count)), *map(make_key_card_pdf, range(key_count))
    )


def add_plot_examples(harness, indices, with_values=True):
    for index in indices:
        harness.drop_file(f"type-examples/plot-card/{index}.pdf", make_plot_card_pdf(index))
        if with_values:
            values = json.dumps({"fields": get_plot_values(index)}).encode()
            harness.drop_file(f"type-examples/plot-card/{index}.json", values)


def run_until_idle(harness):
    """Alternate the timers and the workers, as a running host does, until nothing is left."""
    for _ in range(10):
        harness.run_timers()
        is_finished = run_regrouping(harness.services)
        if is_finished and not harness.handle_next_message():
            return
    raise AssertionError("Regrouping did not finish in 10 rounds.")


def list_clusters(harness):
    """Return the sorted first page numbers of each cluster by id, largest cluster first."""
    with harness.services.database.open_connection() as connection:
        return {
            cluster_id: sorted(
                job.first_page
                for job in clusters.get_jobs(
                    connection, clusters.list_member_ids(connection, cluster_id)
                )
            )
            for cluster_id in clusters.count_cluster_sizes(connection)
        }
