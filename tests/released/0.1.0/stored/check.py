def same_count(got, want):
    return len(got) == len(want), f"{len(got)} samples"
