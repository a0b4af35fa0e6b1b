"""Tables with a row for each event, and the sort that makes sequences of them."""
