from matplotlib.figure import Figure

from simcluster.pipeline.simulate import simulate_step
from simcluster.report.figures.step import plot_step, save_steps


def test_each_operation_is_a_bar_at_its_time_in_its_devices_row():
    ax = Figure().subplots()
    assert plot_step(simulate_step(stages=2, microbatches=1, comm=1), ax) is ax
    boxes = [path.get_extents() for path in ax.collections[0].get_paths()]
    bars = [(round((box.y0 + box.y1) / 2), box.x0, box.x1) for box in boxes]
    assert bars == [(0, 0, 1), (0, 6, 8), (1, 2, 3), (1, 3, 5)]


def test_a_schedules_name_stays_text_and_the_file_repeats(tmp_path):
    def odd(step):
        return ["F0.0 D0.0"]

    odd.__name__ = r"$\nope{$ <b>"
    result = simulate_step(odd, stages=1, microbatches=1, mem_activation=0)
    for name in ("a.svg", "b.svg"):
        save_steps([result], tmp_path / name, modelled=False)
    assert r"$\nope{$ &lt;b&gt;" in (tmp_path / "a.svg").read_text()
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()
