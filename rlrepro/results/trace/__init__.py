"""One update as plain arrays, to find where another implementation departs from ours."""
