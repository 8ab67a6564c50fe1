from decoders import check_kept_generators


def test_a_kept_generator_gives_the_tokens_of_a_plain_loop(tmp_path):
    check_kept_generators("openvino", tmp_path)
