"""Mining from scratch on Spark: rows → chunks of events → shards of students → baskets → groups of owners.

Executors do each step with the code that a local mine uses. The driver sees names, counts and itemsets only.
"""

import sys


def is_spark_frame(source: object) -> bool:
    """Told without importing PySpark."""
    return "pyspark.sql" in sys.modules and isinstance(source, sys.modules["pyspark.sql"].DataFrame)
