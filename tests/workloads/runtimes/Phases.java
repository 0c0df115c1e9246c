import java.net.URL;
import java.net.URLClassLoader;
import java.util.function.IntUnaryOperator;

/**
 * Works in copies of First until a byte arrives on its input, unloads them, and goes on in copies of
 * Second. The JVM then puts new code where the old was.
 */
public class Phases {
    public static class First implements IntUnaryOperator {
        public int applyAsInt(int value) {
            for (int i = 0; i < 50; i++)
                value = value * 31 + i;
            return value;
        }
    }

    public static class Second implements IntUnaryOperator {
        public int applyAsInt(int value) {
            for (int i = 0; i < 50; i++)
                value = value * 37 + i;
            return value;
        }
    }

    public static class Spare implements IntUnaryOperator {
        public int applyAsInt(int value) {
            return value;
        }
    }

    static int sink;

    static IntUnaryOperator[] load(String name) throws Exception {
        URL[] path = {Phases.class.getProtectionDomain().getCodeSource().getLocation()};
        IntUnaryOperator[] copies = new IntUnaryOperator[10];
        for (int i = 0; i < copies.length; i++)
            try (URLClassLoader loader = new URLClassLoader(path, null)) {
                copies[i] = (IntUnaryOperator) loader.loadClass(name).getConstructor().newInstance();
            }
        return copies;
    }

    static void repeat(IntUnaryOperator[] work) {
        for (int i = 0; i < 100000; i++)
            sink = work[i % work.length].applyAsInt(sink);
    }

    static void inFirst(IntUnaryOperator[] work) {
        repeat(work);
    }

    static void inSecond(IntUnaryOperator[] work) {
        repeat(work);
    }

    static void runFirst() throws Exception {
        for (IntUnaryOperator[] work = load("Phases$First"); System.in.available() == 0;)
            inFirst(work);
    }

    public static void main(String[] arguments) throws Exception {
        runFirst();
        // Before Java 20, code is freed by sweeps, of which each unloading starts one.
        for (int i = 0; i < 4; i++) {
            System.gc();
            load("Phases$Spare")[0].applyAsInt(0);
        }
        for (IntUnaryOperator[] work = load("Phases$Second");;)
            inSecond(work);
    }
}
