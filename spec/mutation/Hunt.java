import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import tlc2.tool.Action;
import tlc2.tool.StateVec;
import tlc2.tool.TLCState;
import tlc2.tool.impl.FastTool;
import tlc2.util.FP64;

/**
 * Searches one model after another with TLC's evaluator, unchanged and then under each mutant.
 *
 * <p>A mutant is evaluated only in the states where its guard makes a difference, and in those that
 * are new. Elsewhere it takes the recorded steps. To start TLC for each would take hours.
 *
 * <p>A line of input is a configuration's name and the mutants to try. The reply is a line for each
 * one that is refuted, and then the number of states of the unchanged model.
 */
public final class Hunt {
    /** A mutant may have no end of states. It is given this many new ones for each old one. */
    private static final int GROWTH = 5;

    private static final class Node {
        final TLCState state;
        Set<Long> next; // In the unchanged model, if it is one of that model's states.
        BitSet differing;

        Node(TLCState state) {
            this.state = state;
        }
    }

    private static final class Refuted extends Exception {
        Refuted(String by) {
            super(by, null, false, false);
        }
    }

    private final FastTool tool;
    private final int firstOfDriver;
    private final Map<Long, Node> unchanged = new HashMap<>();

    private Hunt(String model, int firstOfDriver) {
        this.tool = new FastTool("MCProtocol", model);
        this.firstOfDriver = firstOfDriver;
    }

    public static void main(String[] arguments) throws Exception {
        FP64.Init(0);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            Hunt hunt = new Hunt(words[0], Integer.parseInt(arguments[0]));
            hunt.search(Guards.NONE);
            for (String mutant : Arrays.copyOfRange(words, 1, words.length)) {
                try {
                    hunt.search(Integer.parseInt(mutant));
                } catch (Refuted refuted) {
                    System.out.println("@refuted " + mutant + " " + refuted.getMessage());
                } catch (RuntimeException | StackOverflowError error) {
                    System.out.println("@refuted " + mutant + " an error in evaluation");
                }
                Guards.switchTo(Guards.NONE);
            }
            System.out.println("@states " + hunt.unchanged.size());
        }
    }

    private void search(int mutant) throws Refuted {
        Map<Long, Node> seen = mutant == Guards.NONE ? unchanged : new HashMap<>();
        ArrayDeque<Node> queue = new ArrayDeque<>();
        TLCState initial = tool.getInitStates().elementAt(0);
        enqueue(initial.fingerPrint(), initial, seen, queue);
        int budget = GROWTH * unchanged.size();
        for (Node node; (node = queue.poll()) != null; ) {
            if (mutant == Guards.NONE) {
                node.differing = Guards.differing = new BitSet();
                node.next = expand(node, mutant, seen, queue);
                Guards.differing = new BitSet();
            } else if (node.next != null && !node.differing.get(mutant)) {
                node.next.forEach(print -> enqueue(print, null, seen, queue));
            } else if (node.next != null || budget-- > 0) {
                expand(node, mutant, seen, queue);
            }
        }
    }

    private void enqueue(long print, TLCState state, Map<Long, Node> seen, ArrayDeque<Node> queue) {
        if (!seen.containsKey(print)) {
            Node node = unchanged.containsKey(print) ? unchanged.get(print) : new Node(state);
            seen.put(print, node);
            queue.add(node);
        }
    }

    /** The properties use some of the driver's definitions, and must see those as written. */
    private Set<Long> expand(Node node, int mutant, Map<Long, Node> seen, ArrayDeque<Node> queue)
            throws Refuted {
        int inProperties = mutant < firstOfDriver ? mutant : Guards.NONE;
        if (node.next == null || inProperties != Guards.NONE) {
            Guards.switchTo(inProperties);
            require(tool.getInvariants(), tool.getInvNames(), node.state, TLCState.Empty);
        }
        Set<Long> next = new HashSet<>();
        for (Action action : tool.getActions()) {
            Guards.switchTo(mutant);
            StateVec states = tool.getNextStates(action, node.state);
            for (int i = 0; i < states.size(); i++) {
                TLCState state = states.elementAt(i);
                state.deepNormalize();
                long print = state.fingerPrint();
                boolean old = node.next == null ? mutant == Guards.NONE : node.next.contains(print);
                if (next.add(print) && !old) {
                    Guards.switchTo(inProperties);
                    require(tool.getImpliedActions(), tool.getImpliedActNames(), node.state, state);
                }
                enqueue(print, state, seen, queue);
            }
        }
        if (next.isEmpty()) {
            throw new Refuted("deadlock");
        }
        return next;
    }

    private void require(Action[] properties, String[] names, TLCState from, TLCState to)
            throws Refuted {
        for (int i = 0; i < properties.length; i++) {
            if (!tool.isValid(properties[i], from, to)) {
                throw new Refuted(names[i]);
            }
        }
    }
}
