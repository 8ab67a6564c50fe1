"""What a run found, as data: the result document and the formats it is written in."""
