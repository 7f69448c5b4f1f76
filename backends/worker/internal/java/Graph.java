package tutti;

import java.util.*;
import java.util.stream.Collectors;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.autodiff.samediff.internal.*;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** A SameDiff graph. */
final class Graph implements Model {
  private final SameDiff graph;
  private final List<String> inputs, outputs;

  /** Takes the names of the outputs, one on each line. */
  Graph(SameDiff graph, String names) {
    this.graph = graph;
    outputs = !names.isEmpty() ? List.of(names.split("\n")) : graph.outputs() != null ? graph.outputs() : ends();
    List<String> computed = computed();
    String known = String.join(", ", computed.subList(Math.max(0, computed.size() - 24), computed.size()));
    if (outputs.isEmpty()) {
      throw new Refusal("the graph does not say what its outputs are: name some of " + known);
    }
    for (String name : outputs) {
      if (!graph.hasVariable(name)) {
        throw new Refusal("unknown output \"" + name + "\": the graph has " + known);
      }
    }
    Set<String> needed = needed();
    inputs = graph.inputs().stream().filter(needed::contains).collect(Collectors.toList());
  }

  private List<String> computed() {
    return graph.variables().stream()
        .filter(variable -> variable.getVariableType() == VariableType.ARRAY)
        .map(SDVariable::name)
        .collect(Collectors.toList());
  }

  /** Returns the results that nothing reads, but for losses. */
  private List<String> ends() {
    List<String> ends = computed();
    ends.removeAll(graph.getLossVariables());
    graph.getOps().values().stream().map(SameDiffOp::getInputsToOp).filter(Objects::nonNull).forEach(ends::removeAll);
    return ends;
  }

  /** Returns the variables that the outputs depend on, which leaves out the labels of training. */
  private Set<String> needed() {
    Set<String> needed = new HashSet<>();
    for (Deque<String> queue = new ArrayDeque<>(outputs); !queue.isEmpty(); ) {
      String name = queue.pop();
      SameDiffOp op = graph.getOps().get(graph.getVariables().get(name).getOutputOfOp());
      if (needed.add(name) && op != null && op.getInputsToOp() != null) {
        queue.addAll(op.getInputsToOp());
      }
    }
    return needed;
  }

  /** The file has no shapes of results, so they are taken from two runs with inputs of unlike sizes. */
  @Override
  public Map<String, Object> describe() {
    List<Object> in = new ArrayList<>(), out = new ArrayList<>();
    for (String name : inputs) {
      in.add(Model.tensor(name, graph.getVariable(name).dataType(), graph.getVariable(name).placeholderShape()));
    }
    Map<String, INDArray> first = trial(2, 32), second = trial(3, 64);
    for (String name : outputs) {
      INDArray a = first.get(name), b = second.get(name);
      long[] shape = a == null || b == null ? null : Model.common(a.shape(), b.shape());
      if (shape != null && shape.length > 0 && (shape[0] < 0 ? a.size(0) != 2 || b.size(0) != 3 : shape[0] != 1)) {
        shape = null; // its first axis is not for rows, and its size may depend on the values
      }
      out.add(Model.tensor(name, a == null ? graph.getVariable(name).dataType() : a.dataType(), shape));
    }
    return Map.of("inputs", in, "outputs", out);
  }

  /** Returns nothing if the graph does not take zeros of these sizes. */
  private Map<String, INDArray> trial(long rows, long others) {
    Map<String, INDArray> zeros = new HashMap<>();
    for (String name : inputs) {
      long[] declared = graph.getVariable(name).placeholderShape();
      if (declared == null) {
        return Map.of();
      }
      long[] shape = declared.clone();
      Arrays.setAll(shape, axis -> declared[axis] >= 0 ? declared[axis] : axis == 0 ? rows : others);
      zeros.put(name, Nd4j.create(graph.getVariable(name).dataType(), shape, 'c'));
    }
    try {
      Map<String, INDArray> results = new HashMap<>();
      run(zeros, outputs).forEach((name, array) -> results.put(name, array.dup()));
      return results;
    } catch (RuntimeException refused) {
      return Map.of();
    }
  }

  @Override
  public Map<String, INDArray> run(Map<String, INDArray> given, List<String> wanted) {
    try {
      return wanted.isEmpty() ? Map.of() : graph.output(given, wanted);
    } catch (RuntimeException error) {
      graph.getSessions().clear(); // it may hold arrays of the run that broke off
      throw error;
    }
  }
}
