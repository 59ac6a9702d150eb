import java.util.BitSet;
import tlc2.value.impl.BoolValue;
import tlc2.value.impl.IntValue;
import tlc2.value.impl.Value;

/** Overrides Guards.tla: one mutant is on at a time, and those that would differ are noted. */
public final class Guards {
    static final int NONE = -1;
    private static int on = NONE;
    static BitSet differing = new BitSet();

    /** A mutant's `Settle` may never end. The unchanged models show that this many is enough. */
    private static final int GUARDS_IN_A_STEP = 5_000;

    private static int left = GUARDS_IN_A_STEP;

    static void switchTo(int mutant) {
        on = mutant;
        left = GUARDS_IN_A_STEP;
    }

    public static Value IsOn(Value mutant) {
        if (left-- == 0) {
            throw new IllegalStateException("a step does not end");
        }
        return truth(((IntValue) mutant).val == on);
    }

    public static Value Kept(Value mutant, Value instead, Value value) {
        if (((BoolValue) value).val != ((BoolValue) instead).val) {
            differing.set(((IntValue) mutant).val);
        }
        return value;
    }

    public static Value Negated(Value mutant, Value value) {
        differing.set(((IntValue) mutant).val);
        return truth(((BoolValue) value).val != (((IntValue) mutant).val == on));
    }

    private static Value truth(boolean value) {
        return value ? BoolValue.ValTrue : BoolValue.ValFalse;
    }
}
