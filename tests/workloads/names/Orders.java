import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Writes, parses, sorts and sums a log of orders, in a pool of threads. usage: Orders ROUNDS */
public class Orders {
    record Order(int id, String customer, long cents) {}

    static final Pattern LINE = Pattern.compile("id=(\\d+) customer=(\\w+) cents=(\\d+)");

    static List<String> write(int seed) {
        Random random = new Random(seed);
        List<String> lines = new ArrayList<>();
        for (int id = 0; id < 5000; id++)
            lines.add(String.format("id=%d customer=c%d cents=%d", id, random.nextInt(300),
                                    random.nextInt(100000)));
        return lines;
    }

    static Order parse(String line) {
        Matcher found = LINE.matcher(line);
        if (!found.matches())
            throw new IllegalArgumentException(line);
        return new Order(Integer.parseInt(found.group(1)), found.group(2),
                         Long.parseLong(found.group(3)));
    }

    static long round(int seed) {
        Map<String, Long> totals = write(seed).stream()
            .map(Orders::parse)
            .sorted(Comparator.comparing(Order::customer).thenComparingLong(Order::cents))
            .collect(Collectors.groupingBy(Order::customer, TreeMap::new,
                                           Collectors.summingLong(Order::cents)));
        return totals.toString().hashCode();
    }

    public static void main(String[] arguments) throws Exception {
        List<Callable<Long>> rounds = new ArrayList<>();
        for (int i = 0; i < Integer.parseInt(arguments[0]); i++) {
            int seed = i;
            rounds.add(() -> round(seed));
        }
        ExecutorService pool = Executors.newFixedThreadPool(2);
        long sum = 0;
        for (Future<Long> result : pool.invokeAll(rounds))
            sum += result.get();
        pool.shutdown();
        System.out.println(sum);
    }
}
