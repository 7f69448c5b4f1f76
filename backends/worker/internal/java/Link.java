package tutti;

import java.io.*;
import java.lang.reflect.Field;
import java.nio.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.bytedeco.javacpp.BytePointer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.shade.jackson.databind.*;

/** The worker's connection to tutti. The Go package wire describes the messages. */
final class Link {
  static final int STOP = 3, READY = 6, RESPONSE = 7, DONE = 8;
  static final int FINAL = 1, FAILED = 4;
  static final ObjectMapper JSON = new ObjectMapper();

  /** By Triton's number. */
  private static final List<DataType> TYPES = Arrays.asList(
      null, DataType.BOOL, DataType.UINT8, DataType.UINT16, DataType.UINT32, DataType.UINT64, DataType.INT8,
      DataType.INT16, DataType.INT32, DataType.INT64, DataType.FLOAT16, DataType.FLOAT, DataType.DOUBLE);
  private static final List<String> NAMES = Arrays.asList(
      null, "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64", "fp16", "fp32", "fp64");

  /** Returns tutti's name for a type, or else ND4J's. */
  static String nameOf(DataType type) {
    return TYPES.indexOf(type) > 0 ? NAMES.get(TYPES.indexOf(type)) : String.valueOf(type);
  }

  static final class Message {
    int kind;
    long id;
    JsonNode meta;
    final Map<String, Tensor> tensors = new LinkedHashMap<>();
  }

  /** A tensor as it travels. Making an array of it may fail, which must not happen in the middle of a message. */
  static final class Tensor {
    final DataType type;
    final long[] shape;
    final byte[] data;

    Tensor(DataType type, long[] shape, byte[] data) {
      this.type = type;
      this.shape = shape;
      this.data = data;
    }

    static Tensor of(INDArray array) {
      byte[] data = new byte[Math.toIntExact(array.length() * array.dataType().width())];
      if (data.length > 0) {
        INDArray packed = array.dup('c');
        new BytePointer(packed.data().addressPointer()).get(data);
        packed.close();
      }
      return new Tensor(array.dataType(), array.isEmpty() && array.rank() == 0 ? new long[] {0} : array.shape(), data);
    }

    INDArray toArray() {
      INDArray array = Nd4j.create(type, shape, 'c');
      if (data.length > 0) {
        new BytePointer(array.data().addressPointer()).put(data);
      }
      return array;
    }
  }

  private final DataInputStream work;
  private final OutputStream out;

  /** Takes the descriptors of the streams. */
  Link(String workNumber, String sideNumber, String outNumber) throws ReflectiveOperationException {
    work = new DataInputStream(new BufferedInputStream(new FileInputStream(descriptor(workNumber)), 1 << 16));
    out = new BufferedOutputStream(new FileOutputStream(descriptor(outNumber)), 1 << 16);
    InputStream side = new FileInputStream(descriptor(sideNumber));
    // A call of these libraries cannot be cancelled, so all that the side stream tells is that tutti is gone.
    Thread watcher = new Thread(() -> {
      try {
        side.transferTo(OutputStream.nullOutputStream());
      } catch (IOException gone) {
        // The same as its end.
      }
      Runtime.getRuntime().halt(1);
    }, "tutti");
    watcher.setDaemon(true);
    watcher.start();
  }

  private static FileDescriptor descriptor(String number) throws ReflectiveOperationException {
    FileDescriptor descriptor = new FileDescriptor();
    Field field = FileDescriptor.class.getDeclaredField(File.separatorChar == '\\' ? "handle" : "fd");
    field.setAccessible(true);
    field.set(descriptor, Integer.parseInt(number));
    return descriptor;
  }

  Message read() throws IOException {
    ByteBuffer head = take(16);
    Message message = new Message();
    message.kind = head.get(0);
    message.id = head.getLong(8);
    message.meta = head.getInt(4) > 0 ? JSON.readTree(take(head.getInt(4)).array()) : JSON.createObjectNode();
    for (int left = Short.toUnsignedInt(head.getShort(2)); left > 0; left--) {
      ByteBuffer about = take(4);
      DataType type = TYPES.get(about.get(0));
      long[] shape = new long[about.get(1)];
      take(8 * shape.length).asLongBuffer().get(shape);
      String name = new String(take(Short.toUnsignedInt(about.getShort(2))).array(), StandardCharsets.UTF_8);
      long size = Arrays.stream(shape).reduce(type.width(), Math::multiplyExact);
      message.tensors.put(name, new Tensor(type, shape, take(Math.toIntExact(size)).array()));
    }
    return message;
  }

  private ByteBuffer take(int size) throws IOException {
    ByteBuffer buffer = room(size);
    work.readFully(buffer.array());
    return buffer;
  }

  private static ByteBuffer room(int size) {
    return ByteBuffer.allocate(size).order(ByteOrder.LITTLE_ENDIAN);
  }

  /** Adds a message to those that flush sends. */
  void write(int kind, int flags, long id, Map<String, ?> meta, Map<String, Tensor> tensors) throws IOException {
    byte[] text = meta.isEmpty() ? new byte[0] : JSON.writeValueAsBytes(meta);
    out.write(room(16).put((byte) kind).put((byte) flags).putShort((short) tensors.size()).putInt(text.length).putLong(id).array());
    out.write(text);
    for (Map.Entry<String, Tensor> entry : tensors.entrySet()) {
      Tensor tensor = entry.getValue();
      byte[] name = entry.getKey().getBytes(StandardCharsets.UTF_8);
      ByteBuffer about = room(4 + 8 * tensor.shape.length + name.length);
      about.put((byte) TYPES.indexOf(tensor.type)).put((byte) tensor.shape.length).putShort((short) name.length);
      Arrays.stream(tensor.shape).forEach(about::putLong);
      out.write(about.put(name).array());
      out.write(tensor.data);
    }
  }

  void flush() throws IOException {
    out.flush();
  }
}
