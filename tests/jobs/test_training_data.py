import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from csv_table import DataError
from training_data import distribute, read_examples

EXAMPLES = [([1.0, 0.5, 2.0], "cat"), ([3.0, 1.5, 4.0], "dog")]


def parquet(folder, **columns):
    pq.write_table(pa.table(columns), folder / "pet data.parquet")
    return str(folder / "pet data.parquet")


def test_parquet_numbers_and_arrays_become_features(spark, tmp_path):
    path = parquet(tmp_path, legs=[1, 3], Label=["cat", "dog"], size=[[0.5, 2], [1.5, 4]])
    assert read_examples(spark, path, "label").collect() == EXAMPLES


def test_parquet_features_are_chosen_by_name(spark, tmp_path):
    columns = {"name": ["Tom", None], "size.cm": [[0.5, 2], [1.5, 4]], "legs": [1, 3]}
    path = parquet(tmp_path, label=["cat", "dog"], **columns)
    assert read_examples(spark, path, "label", features=["legs", "size.cm"]).collect() == EXAMPLES


def test_csv_is_read_by_path_and_by_uri(spark, tmp_path):
    file = tmp_path / "pets.CSV"
    file.write_text("a;b;c;label\n1;0,5;2;cat\n3;1,5;4;dog\n")
    for path in (str(file), file.as_uri()):
        assert read_examples(spark, path, "label").collect() == EXAMPLES


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1, 2], "kind": [0, 1]}, "Give --label one of: x, kind"),
        ({"name": ["a", "b"], "label": [0, 1]}, "column 'name' is of type string.*--features"),
        ({"x": [1, None], "label": [0, 1]}, "1 of 2 rows hold null"),
        ({"x": [1, 2], "label": [0, None]}, "1 of 2 rows hold null"),
        ({"x": [[1], [2, 3]], "label": [0, 1]}, "from 1 to 2 features"),
        ({"x": [1, 2], "label": [0, 0]}, "needs 2 classes"),
    ],
)
def test_unusable_parquet_names_the_cause(spark, tmp_path, columns, message):
    with pytest.raises(DataError, match=message):
        distribute(read_examples(spark, parquet(tmp_path, **columns), "label"), 1, seed=0)


def test_a_wrong_file_names_the_cause(spark, tmp_path):
    file = tmp_path / "pets.xlsx"
    with pytest.raises(DataError, match="no such file"):
        read_examples(spark, str(file), "label")
    file.write_text("this is no table of any kind")
    with pytest.raises(DataError, match="not Parquet"):
        read_examples(spark, str(file), "label")
