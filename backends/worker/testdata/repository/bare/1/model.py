import triton_python_backend_utils as pb


class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "text", "data_type": "TYPE_STRING", "dims": [-1]})
        config.add_input({"name": "hint", "data_type": "TYPE_FP16", "dims": [2, 3], "optional": True})
        config.add_output({"name": "same", "data_type": "TYPE_STRING", "dims": [-1]})
        config.set_max_batch_size(4)
        config.set_dynamic_batching()
        config.set_model_transaction_policy({"decoupled": False})
        return config

    def execute(self, requests):
        texts = (pb.get_input_tensor_by_name(request, "text").as_numpy() for request in requests)
        return [pb.InferenceResponse([pb.Tensor("same", text)]) for text in texts]
