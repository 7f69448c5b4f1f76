package tutti;

import java.io.IOException;
import java.util.*;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.shade.jackson.databind.JsonNode;
import sun.misc.Signal;

/** Loads a model and answers tutti's requests, each of which is a whole batch. */
public final class Worker {
  /** Triton's numbers for errors. */
  private static final int INTERNAL = 1, INVALID = 3, UNAVAILABLE = 4;

  public static void main(String[] args) throws Exception {
    // A service manager signals every process at once, and tutti needs its workers until it has drained.
    for (String name : List.of("INT", "TERM")) {
      Signal.handle(new Signal(name), signal -> {});
    }
    Link link = new Link(args[args.length - 3], args[args.length - 2], args[args.length - 1]);
    try {
      Model model = start(link, link.read().meta);
      for (Link.Message request; model != null && (request = link.read()).kind != Link.STOP; ) {
        answer(link, model, request);
      }
    } catch (IOException gone) {
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0);
  }

  /** Returns null if there is no more to do. */
  private static Model start(Link link, JsonNode settings) throws IOException {
    boolean describes = settings.path("action").asText().equals("describe");
    int code = UNAVAILABLE;
    Model model = null;
    Map<String, ?> meta;
    try {
      Nd4j.getExecutioner(); // loads the native library
      code = INTERNAL;
      model = Model.load(settings.path("file").asText(), settings.path("args"));
      meta = describes ? Map.of("message", Link.JSON.writeValueAsString(model.describe())) : Map.of();
    } catch (Throwable error) {
      model = null;
      meta = Map.of("error", cause(error), "code", code);
    }
    link.write(Link.READY, model == null ? Link.FAILED : 0, 0, meta, Map.of());
    link.flush();
    return describes ? null : model;
  }

  private static void answer(Link link, Model model, Link.Message request) throws IOException {
    Map<String, Link.Tensor> outputs = new LinkedHashMap<>();
    Map<String, ?> failure = Map.of();
    try {
      Map<String, INDArray> inputs = new HashMap<>();
      request.tensors.forEach((name, tensor) -> inputs.put(name, tensor.toArray()));
      List<String> wanted = new ArrayList<>();
      request.meta.path("outputs").forEach(name -> wanted.add(name.asText()));
      Map<String, INDArray> results = model.run(inputs, wanted);
      wanted.forEach(name -> outputs.put(name, Link.Tensor.of(results.get(name))));
    } catch (RuntimeException | OutOfMemoryError error) {
      outputs.clear();
      // The model has loaded and keeps no state, so what the libraries refuse is its input.
      boolean callers = error instanceof RuntimeException && !(error instanceof NullPointerException);
      failure = Map.of("error", cause(error), "code", callers ? INVALID : INTERNAL);
    }
    link.write(Link.DONE, 0, 0, Map.of(), Map.of());
    link.write(Link.RESPONSE, Link.FINAL | (failure.isEmpty() ? 0 : Link.FAILED), request.id, failure, outputs);
    link.flush();
  }

  /** Returns the first line of the innermost message. */
  static String cause(Throwable error) {
    while (error.getCause() != null && !(error instanceof Model.Refusal)) {
      error = error.getCause();
    }
    String line = Objects.toString(error.getMessage(), "").strip().split("\n", 2)[0];
    line = line.substring(0, Math.min(line.length(), 600));
    return error instanceof Model.Refusal ? line : error.getClass().getSimpleName() + ": " + line;
  }
}
