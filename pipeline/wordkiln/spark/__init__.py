"""Everything that touches Spark. Other modules see only `Cluster`."""
